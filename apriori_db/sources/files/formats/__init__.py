"""One module for each format, which gives its rows or its columns."""
