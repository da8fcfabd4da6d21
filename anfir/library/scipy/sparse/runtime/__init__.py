"""What compiled code runs in Python for its sparse matrices. See Note [Sparse matrices]."""
