"""The public functions and classes: each joins sources, engines and the ledger for one job."""
