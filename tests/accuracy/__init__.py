"""The routines that anfir writes again, on hard inputs, with mpmath as the judge."""
