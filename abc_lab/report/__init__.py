"""Draws the judged runs: tables, plots, and the numbers and text of a paper.

Start with `tables.table`, the one type of table, and `plots.canvas`, on which every figure is made.
"""
