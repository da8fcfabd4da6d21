"""The derivatives of `scipy.stats`."""
