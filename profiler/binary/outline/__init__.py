"""The loop statements of a source file, for the loops whose lines the compiler did not record."""
