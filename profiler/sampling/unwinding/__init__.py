"""Follows copied stacks through .eh_frame, decoding only the functions that turn up in them."""
