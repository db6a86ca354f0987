"""An Apriori miner that counts inside SQL databases and keeps every level for audit."""
