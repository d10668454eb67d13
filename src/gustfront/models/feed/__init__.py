"""Faults of a feed: finding them, and keeping them out of a forecast."""
