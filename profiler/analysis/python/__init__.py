"""What a run of a Python program gets from its Python stacks."""
