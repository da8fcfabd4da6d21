"""The modules of Python's standard library."""
