"""Notebooks that run with nobody watching: `abc-lab run`, detaching and nights."""
