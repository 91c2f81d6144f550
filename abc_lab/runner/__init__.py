"""Runs, measures and appends attempts, with only the standard library of Python 3.9."""
