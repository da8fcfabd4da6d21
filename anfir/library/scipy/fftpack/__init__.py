"""The twins of `scipy.fftpack`."""
