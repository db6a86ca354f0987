"""A user's SQL on a file, by way of a temporary SQLite database."""
