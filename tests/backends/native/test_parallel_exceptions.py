"""An exception in a parallel loop or a callback reaches the caller whole."""

import traceback

import numpy as np
import pytest

import anfir


class Fault(Exception):
    pass


def picky(x):
    if x > 70:
        raise Fault("too large", x)
    return x


@pytest.mark.parametrize(
    "fn", [anfir.vmap(picky), anfir.shard(lambda x: x * picky(x[0]), parts=100)]
)
def test_the_first_exception_of_a_parallel_loop_arrives_whole(fn):
    with pytest.raises(Fault) as caught:
        fn(np.arange(100.0))
    assert caught.value.args == ("too large", 71.0)
    assert traceback.extract_tb(caught.tb)[-1].name == "picky"


def test_the_exception_of_a_callback_arrives_whole():
    fault = Fault("from Python")

    def outside(x):
        if x > 70:
            raise fault from KeyError("cause")
        return x

    mapped = anfir.vmap(lambda x: anfir.callback(outside, x, like=x))
    with pytest.raises(Fault) as caught:
        mapped(np.arange(100.0))
    assert caught.value is fault and isinstance(fault.__cause__, KeyError)
    assert [x.name for x in traceback.extract_tb(caught.tb)[-2:]] == ["<lambda>", "outside"]
