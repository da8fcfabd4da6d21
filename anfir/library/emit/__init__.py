"""What most rules are made of: numbers, arrays, indexing, lists, fields and calls of Python."""
