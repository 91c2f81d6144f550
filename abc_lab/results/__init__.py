"""Results: importers, and the one judge of what each run means.

A folder (`folder_source`), another tool's file (`importers`) or several of them (`merging`) become
a `Source` of facts. `judge` turns that into `Runs`, which every table, test and mail then uses.
Start reading at `judge.judge`; `wrong` decides which answers to believe.
"""
