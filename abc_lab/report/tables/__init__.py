"""Turns judged runs into tables, and writes tables in every format.

Read in the order of the data: `builders` gives each run its values, `instances` averages the
repetitions and charges what failed, and `aggregation` makes a `table.Table`.
`layout` turns that into a `grid` of text cells, which draws itself or goes to `latex`. `frames`
does the same for scores and other DataFrames, and `export` writes the formats for programs.
"""
