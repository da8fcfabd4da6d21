"""The calling convention: where a program finds its inputs, and what it assumes of them."""
