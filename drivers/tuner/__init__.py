"""Joins the search to the options of `tune`, and to the codelets."""
