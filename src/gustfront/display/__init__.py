"""Maps, animations and curves."""
