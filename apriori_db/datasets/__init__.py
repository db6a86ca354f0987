"""Order lines made into a dataset: baskets of dense item ids, in one canonical order."""
