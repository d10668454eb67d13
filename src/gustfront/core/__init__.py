"""Quantities, grids, time axes, datasets, archives and windows."""
