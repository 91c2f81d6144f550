"""Makes runs and stores their attempts, with only the standard library of Python 3.9.

Start at `worker`, which turns one of the `tasks` into an attempt. It calls `measure` for the times
and `observer` for the files: that sees them through `watcher`, lists them with `inputs` and keeps
runs apart with `sharing`. On this machine `supervisor` starts the workers, and on a cluster `job`.
"""
