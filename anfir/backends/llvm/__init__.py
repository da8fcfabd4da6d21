"""Writing LLVM text, and turning it into linked machine code."""
