"""Runs, measures and appends attempts, with only the standard library of Python 3.9.

Start with `worker`, which turns one of the `tasks` into an attempt: `measure` runs the command,
`watcher` sees its files, `verifying` checks its answer and `writer` stores it. `supervisor` drives
the workers on this machine, and `job` on a cluster's node.
"""
