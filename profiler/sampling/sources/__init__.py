"""Where samples come from: perf events, ptrace, or a perf.data file."""
