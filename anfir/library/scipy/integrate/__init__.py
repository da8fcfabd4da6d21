"""`scipy.integrate`. See Note [Solvers]."""
