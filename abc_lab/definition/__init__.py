"""What to run: the arguments, instances and groups, configurations, commands and the plan.

Start with `arguments`, the one table of what `Benchmark` takes. `benchmark` checks them as a whole
and gives a `Definition`, and `plan` hashes its files into the fingerprints that say which stored
runs still count. `sheets` parses the tables that users give. Nothing here starts a solver or writes
a file.
"""
