"""Connecting to databases safely: shared by sources, engines and the ledger."""
