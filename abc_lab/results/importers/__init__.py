"""Reads results that are no experiment folder: other tools' files, sheets and our own exports.

Start at `detect`, which picks a reader. Each returns an `Imported`, which `imported` brings
into the shape of an experiment's runs. A sheet goes through `layouts` and `run_sheet`, which keep
the account of its `columns`.
"""
