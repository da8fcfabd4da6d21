"""A differential fuzzer: random programs must give in anfir what they give in CPython."""
