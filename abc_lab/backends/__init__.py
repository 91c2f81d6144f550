"""Where runs happen: this machine or an HTCondor pool."""
