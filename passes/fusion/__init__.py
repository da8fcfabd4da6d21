"""Gathers array operations into segments, each of which a back end runs in one pass over memory."""

from anfir.passes.fusion.segments import fuse

__all__ = ["fuse"]
