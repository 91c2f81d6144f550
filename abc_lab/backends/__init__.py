"""Has runs made: building, and the backends for this machine, HTCondor and Slurm.

Start with `protocol.Backend`, to which `abc_lab.submitting` hands a submission's pending runs.
`local` is the simplest one, and `batch` has what the two clusters share.
"""
