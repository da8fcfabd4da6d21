"""The way from a Python call into a program: the callable object, guards and unboxing."""
