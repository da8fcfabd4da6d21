"""How Python values are held at compile time, and the tables in which rules are registered."""
