"""Recipes, splits, sampling, and the one trainer."""
