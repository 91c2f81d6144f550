"""Notebook widgets, JupyterLab and the command line."""
