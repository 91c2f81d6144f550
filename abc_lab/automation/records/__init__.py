"""The record: an executed notebook, kept in its experiment folder."""
