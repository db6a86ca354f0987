"""Files and Python objects, each turned into one table of order lines."""
