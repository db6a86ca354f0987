"""A second way to mine, for `verify`. It shares no step with the miner and its queries."""
