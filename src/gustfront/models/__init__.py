"""Observations in, forecast out."""
