"""The child process that runs the cycle, and its supervision."""
