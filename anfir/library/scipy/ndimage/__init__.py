"""The twins of `scipy.ndimage`."""
