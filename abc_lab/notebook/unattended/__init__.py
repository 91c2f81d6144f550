"""Executes notebooks with nobody watching: `abc-lab run`."""
