"""Runs on a Slurm cluster. Start with `backend`.

`options` decides what the jobs ask for, `tasks` reads what became of them, and `client` calls
Slurm's commands.
"""
