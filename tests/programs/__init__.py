"""Programs as their users would write them. Each has a `loss` and a `start()` for it."""
