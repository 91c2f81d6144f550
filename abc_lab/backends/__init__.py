"""Has runs made: building, and the backends for this machine, HTCondor and Slurm.

Start with `protocol.Backend`, to which `abc_lab.submitting` hands a submission's pending runs.
`local` is the simplest one. `cluster` and `staging` have what the two clusters share, and on a node
`runner.job` takes over.
"""
