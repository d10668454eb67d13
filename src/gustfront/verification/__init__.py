"""Scores, from sums that add across chunks."""
