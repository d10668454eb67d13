"""Synthetic weather, for the demo and for tests."""
