"""The only layer that joins the others, prints or exits."""
