"""Python's built-in types and functions, and instances of classes."""
