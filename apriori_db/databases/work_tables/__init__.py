"""Tables that last no longer than a run, in the database that counts."""
