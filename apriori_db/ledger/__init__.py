"""The database that keeps datasets and runs: its schema, and writing and reading them."""
