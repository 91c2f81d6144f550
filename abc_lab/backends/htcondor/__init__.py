"""Runs on an HTCondor pool."""
