"""x86-64 and aarch64: control flow, operations and register numbers."""
