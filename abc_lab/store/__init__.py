"""The experiment folder, every path in it, and its archives.

Start with `folder`, which names the paths. `submissions` holds what was asked for, and `attempts`
reads what was measured. `files` has the ways of writing that are safe on NFS.
"""
