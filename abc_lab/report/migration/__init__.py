"""The scripts of the original ABC system: run.sh, builders and aggregations."""
