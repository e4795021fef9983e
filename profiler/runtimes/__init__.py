"""What language runtimes know of their code, and its files do not say. One folder each."""
