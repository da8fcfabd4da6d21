"""Built-in rewrite rules, on the IR before and after."""

import numpy as np

from anfir.passes.rules import merge_absolutes
from anfir.testing import assert_rewrites


def graph(dtype, inner):
    return f"""
    subgraph @f(%x: {dtype}[n]) {{
      %a = {inner}(%x)
      %b = absolute(%a)
      Return(%b)
    }}"""


def test_absolutes_merge():
    after = "subgraph @f(%x: i64[n]) {\n  %a = absolute(%x)\n  Return(%a)\n}"
    inputs = [np.array([-(2**63), -1, 2])]
    assert_rewrites(merge_absolutes, before=graph("i64", "absolute"), after=after, inputs=inputs)
    assert_rewrites(merge_absolutes, before=graph("f64", "sin"), after=graph("f64", "sin"))
