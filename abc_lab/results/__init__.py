"""The judge: what each run means, for folders and imported files alike."""
