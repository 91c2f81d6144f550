"""Plots that are ready for a paper.

Start at `canvas`, on which every plot is drawn: it has the look, the legend and the notes.
`curves`, `scatter` and `sizes` plot runs, `commits` a history, and `statistics` tests, races and
selections.
"""
