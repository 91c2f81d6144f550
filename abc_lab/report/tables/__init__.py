"""Output builders, aggregation and the table in each of its formats."""
