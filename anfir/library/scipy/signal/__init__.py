"""The twins of `scipy.signal`."""
