"""Gives each sample of a Python program its Python stack."""
