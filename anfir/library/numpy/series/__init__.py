"""`np.polynomial` and `np.poly1d`: series of polynomials, and their roots."""
