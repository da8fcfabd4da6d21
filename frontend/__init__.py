"""Python source -> FuncGraph. The result is untyped and still has Python's meaning."""

from anfir.frontend.functions import parse

__all__ = ["parse"]
