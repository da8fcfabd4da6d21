"""`scipy.interpolate`: piecewise polynomials, B-splines and tables. See Note [Models]."""
