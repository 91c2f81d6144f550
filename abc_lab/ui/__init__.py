"""What a person sees and clicks: `notebook`, `jupyterlab` and `cli`.

Each is a thin layer over the public classes, and decides nothing about a run. Start with `cli`,
which lists the commands.
"""
