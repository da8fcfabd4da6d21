"""Reverse mode: replaces `J` with a forward graph that calls a backward graph."""

from anfir.passes.autodiff.expand import expand_j

__all__ = ["expand_j"]
