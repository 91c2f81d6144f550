"""What happens without a person at the notebook, and what is kept of it.

Start with `outcome.py`: an experiment has one outcome, which `summary.py` fills out for a reader.
`finishing.py` is a notebook's last cell, `nights.py` repeats it each night, and `mail.py` tells
of it. `running.py` is `abc-lab run`: it executes each `NotebookJob` of `jobs.py`.
`record.py` keeps the executed notebook, `origin.py` knows what its outputs rest on, and
`replay.py` lets its cells run again.
"""
