"""A result in, text out. No analysis happens here."""
