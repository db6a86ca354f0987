"""Counting the money and the customers of the frequent itemsets, once all levels are done."""
