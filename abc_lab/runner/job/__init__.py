"""What runs on a cluster's node. Start with `job`, which works through one job's runs.

`slurm` runs a job for each worker of an array's task, `node` prepares the node, and `protocol` has
what the submitter must know too.
"""
