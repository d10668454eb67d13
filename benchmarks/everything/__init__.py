"""Time and peak memory of every command, call and endpoint, at the usual size and ten times it."""
