"""The fallback sampler: a process that stops each running thread for a moment, with ptrace(2)."""
