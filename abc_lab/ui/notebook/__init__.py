"""Parameters, monitor, explorer, plots and the record."""
