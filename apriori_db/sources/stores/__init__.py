"""Tables, views and queries of databases: the portable way, and a file for each database."""
