"""Complex numbers and arrays, as pairs of real ones."""
