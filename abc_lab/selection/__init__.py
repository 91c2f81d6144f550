"""Stratified choice of instances."""
