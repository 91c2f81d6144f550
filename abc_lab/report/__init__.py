"""Tables, plots, the paper and the HTML report."""
