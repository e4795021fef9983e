"""Follows copied stacks through .eh_frame, which pyelftools decodes one function at a time."""
