"""Every measured figure in the docs. Run each module with `python -m benchmarks.NAME`."""
