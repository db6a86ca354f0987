"""Apriori itself: join and prune, the level loop, rules and measures. No SQL and no I/O."""
