"""What each run means, for folders and imported files alike.

A `source.Source` is a row of facts per run, from `folder_source` or from the `importers`. Start
with `judge`, which makes `Runs` of it. Whatever shows or counts runs takes those.
"""
