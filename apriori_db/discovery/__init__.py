"""Finding the order lines in a schema or a file."""
