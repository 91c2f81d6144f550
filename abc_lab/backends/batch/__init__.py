"""What HTCondor and Slurm share. Start with `cluster`, which tracks the jobs of either.

`batching` packs runs into jobs, and `staging` their files. On a node, `runner.job` takes over.
"""
