"""Notes, and the one model of what is shown."""
