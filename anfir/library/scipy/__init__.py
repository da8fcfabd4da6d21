"""SciPy's functions. Loading these does not load SciPy."""
