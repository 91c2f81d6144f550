"""Has runs made: submitting, building, and the backends for this machine, HTCondor and Slurm.

Start with `submitting`, which stores a submission and hands its pending runs to a
`protocol.Backend`. `local` is the simplest one, and `batch` has what the two clusters share.
"""
