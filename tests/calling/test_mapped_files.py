"""Arrays whose memory is a file's."""

import contextlib
import sys
from multiprocessing.shared_memory import SharedMemory

import numpy as np
import pytest

import anfir


def double(written, read):
    before = read.sum()
    written *= 2
    return before, read.sum()


def mapped(path, mode):
    return np.asarray(np.memmap(path, float, mode, shape=100))


@pytest.fixture
def files(tmp_path):
    for name in "ab":
        np.ones(100).tofile(tmp_path / name)
    return tmp_path / "a", tmp_path / "b"


def test_two_maps_of_one_file_are_refused_before_any_write(files, jit):
    compiled, written = jit(double), mapped(files[0], "r+")
    assert compiled(written[::2], mapped(files[1], "r")[::2]) == (50, 50)
    with pytest.raises(anfir.CompileError, match="maps the same file"):
        compiled(written[::2], mapped(files[0], "r")[::2])
    assert written.sum() == 150


def test_views_of_one_map_and_maps_that_are_only_read(files, jit):
    whole = mapped(files[0], "r+")
    assert jit(double)(whole[:50], whole[25:75]) == (50, 75)
    assert jit(lambda a, b: (a - b).sum())(whole, mapped(files[0], "r")) == 0


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux says what such a map is of")
def test_separate_regions_of_one_file(tmp_path, jit):
    np.ones(2000).tofile(path := tmp_path / "data")

    def region(start):
        return np.asarray(np.memmap(path, float, "r+", 8 * start, 1000))

    assert jit(double)(region(0), region(1000)) == (1000, 1000)
    with pytest.raises(anfir.CompileError, match="maps the same file"):
        jit(double)(region(0), region(999))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux says what such a map is of")
def test_shared_memory_that_is_attached_twice(jit):
    with contextlib.ExitStack() as stack:
        first, other = (SharedMemory(create=True, size=80) for _ in range(2))
        for block in (first, other):
            stack.callback(block.unlink)
        again = SharedMemory(first.name)
        a, b, c = (np.ndarray(10, float, block.buf) for block in (first, other, again))
        assert jit(double)(a, b) == (0, 0)
        with pytest.raises(anfir.CompileError, match="maps the same file"):
            jit(double)(a, c)
