"""Within a notebook: its parameters, the monitor, the explorer and a run's log.

Start with `parameters`, which every template calls first. `kernel` knows which cells have run.
"""
