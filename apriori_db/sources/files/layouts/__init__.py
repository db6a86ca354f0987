"""Where the baskets are among the rows and columns, and how they become order lines."""
