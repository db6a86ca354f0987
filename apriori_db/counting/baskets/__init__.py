"""Filling the work tables of a slice, from baskets on this machine or staged in the server."""
