"""Questions that an auditor asks of a stored run."""
