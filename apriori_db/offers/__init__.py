"""Choosing what to offer with each item, and trying that on later baskets: no SQL, no I/O."""
