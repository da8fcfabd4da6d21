"""`scipy.optimize`, differentiated implicitly. See Note [Solvers]."""
