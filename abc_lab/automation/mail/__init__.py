"""Reports of what became of a benchmark, and their delivery."""
