"""One thin module per command: `EXAMPLE`, `configure(parser)` and `run(args) -> int`."""
