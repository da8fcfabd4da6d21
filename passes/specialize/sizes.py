"""Decides which extents and lengths are compile-time constants, from a function's earlier calls."""

import copy
from collections import defaultdict
from collections.abc import Hashable

from anfir.ir.types import Size
from anfir.library.abstract.staging import Restart

MAX_SMALL_EXTENT, MAX_MATRIX_EXTENT = 8, 4096


class SizeHistory:
    """The extents of one function's arrays in each of its compilations.

    A small extent, or one that a matrix has, is a constant until it is seen to vary. Others share
    a name while they are equal. Once those of matrices have varied twice, none is a constant.
    """

    def __init__(self) -> None:
        self._seen: defaultdict[Hashable, dict[int, int]] = defaultdict(dict)
        self._lengths: defaultdict[Hashable, dict[int, set[int]]] = defaultdict(dict)
        self._names: dict[tuple[tuple[int, int], ...], str] = {}
        self._of_matrices: set[int] = set()
        self._of_vectors: set[int] = set()
        self._surprises: set[int] = set()  # the compilations in which a constant came to vary
        self._strided: set[Hashable] = set()
        self._compilation = 0

    def copy(self) -> "SizeHistory":
        """An independent copy. The keys hold the user's objects, so they are not copied."""
        twin = copy.copy(self)
        twin._seen = defaultdict(dict, {key: dict(x) for key, x in self._seen.items()})
        twin._lengths = defaultdict(
            dict, {key: copy.deepcopy(x) for key, x in self._lengths.items()}
        )
        for name in ("_names", "_of_matrices", "_of_vectors", "_surprises", "_strided"):
            setattr(twin, name, getattr(self, name).copy())
        return twin

    def begin_compilation(self) -> None:
        self._compilation += 1
        self._of_matrices.clear()

    def begin_attempt(self) -> None:
        self._names.clear()
        self._of_vectors.clear()

    def has_varied(self, site: Hashable, length: int) -> bool:
        """Record a length or an int, and say whether it differed in an earlier compilation."""
        seen = self._lengths[site]
        seen.setdefault(self._compilation, set()).add(length)
        return any(length not in lengths for lengths in seen.values())

    def count_variants(self, site: Hashable, variant: int) -> int:
        """Record one, and count the different ones so far."""
        self.has_varied(site, variant)
        return len(set().union(*self._lengths[site].values()))

    def least(self, name: str) -> int:
        """The smallest size that a named extent has had."""
        return min(size for sizes, x in self._names.items() if x == name for _, size in sizes)

    def is_always_dense(self, source: Hashable, is_dense: bool) -> bool:
        self._strided.update(() if is_dense else [source])
        return source not in self._strided

    def describe(self, extent: Hashable, size: int, ndim: int) -> Size:
        seen = self._seen[extent]
        seen[self._compilation] = size
        *earlier, _ = seen.values()
        is_steady = len(set(seen.values())) == 1
        if not is_steady and len(set(earlier)) == 1 and ndim > 1:
            self._surprises.add(self._compilation)
        if is_steady and size <= MAX_SMALL_EXTENT:
            return size
        if is_steady and size <= MAX_MATRIX_EXTENT and len(self._surprises) < 2:
            (self._of_matrices if ndim > 1 else self._of_vectors).add(size)
            # the vector's equal extent must be a constant too
            if ndim > 1 and size in self._of_vectors:
                raise Restart
            if size in self._of_matrices:
                self._of_vectors.discard(size)
                return size
        return self._names.setdefault(tuple(seen.items()), f"n{len(self._names)}")
