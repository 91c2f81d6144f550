"""Plots of results and of selections."""
