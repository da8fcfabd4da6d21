"""How a program meets its caller: where its inputs are found, and what it assumes of them."""
