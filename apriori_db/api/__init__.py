"""The public functions and classes, which join sources, engines and the ledger."""
