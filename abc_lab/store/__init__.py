"""The experiment folder: every path in it, and all that is written there or packed from it.

Start at `folder`. `submissions` has what was asked for and `attempts` what was measured; `inputs`
tells which of that is stale. docs/folder.md specifies the format.
"""
