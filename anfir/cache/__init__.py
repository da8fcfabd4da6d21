"""The disk cache of compiled programs."""
