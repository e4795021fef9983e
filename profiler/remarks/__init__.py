"""Finds and reads what gcc and clang wrote about vectorising loops."""
