"""What Go's linker leaves in every program, stripped or not: names, lines and frame sizes."""
