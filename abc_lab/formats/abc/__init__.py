"""The files and scripts of the original ABC system."""
