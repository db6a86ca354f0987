"""A stored run as rows for people and programs: itemsets, candidates, rules and offers."""
