"""A new process finds its program from the call alone, and never one that is stale."""

import textwrap
import warnings

import pytest
from checks import ROOT, install_plugin, run_python

from anfir.cache.descriptions import published

PRELUDE = """
import abc, dataclasses, enum, functools, math, sys, typing, warnings
import numpy as np
import anfir
EDITED = "edited" in sys.argv
"""
REPORT = """
def outcome(function):
    try:
        return repr(function(*ARGUMENTS()))
    except Exception as error:
        return type(error).__name__
print(outcome(anfir.compile(f)), outcome(f), "anfir.passes" not in sys.modules, sep="\\n")
"""


@pytest.fixture
def start(tmp_path, monkeypatch, unverified):
    """Runs `f` in a new process, checks it against plain Python, and tells if it was warm."""
    monkeypatch.setenv("ANFIR_CACHE_DIR", str(tmp_path / "cache"))

    def start(source, *arguments):
        script = tmp_path / "script.py"
        default = "ARGUMENTS = lambda: (1.5,)\n"
        script.write_text(PRELUDE + default + textwrap.dedent(source) + REPORT)
        compiled, plain, is_warm = run_python("-B", script, *arguments).splitlines()[-3:]
        assert compiled == plain
        return plain, is_warm == "True"

    return start


MODEL = """
    class Kind(enum.Enum):
        SOFT = 2
    class Point(typing.NamedTuple):
        x: float
    @dataclasses.dataclass
    class Model:
        weights: np.ndarray
        kind: Kind = Kind.SOFT
        @property
        def total(self):
            return self.weights.sum()
    def scaled(x, by=3.0):
        return x * by
    def f(model, point):
        slope = anfir.grad(lambda x: scaled(x) ** 2)(point.x)
        return float(model.total * model.kind.value + math.sqrt(slope))
    ARGUMENTS = lambda: (Model(np.arange(4.0)), Point(2.0))
    """


def test_a_second_start_needs_no_compiler(start):
    (first, was_warm), second = start(MODEL), start(MODEL)
    assert not was_warm and second == (first, True)


# In each, the source of `f` is the same in both processes, and only EDITED differs.
CHANGES = {
    "a global": "RATE = 3 if EDITED else 2\ndef f(x): return x * len([0] * RATE)",
    "a default": """
        def g(x, mode="a"): return x + (mode == "a")
        if EDITED: g.__defaults__ = ("b",)
        def f(x): return g(x)
        """,
    "a shadowed built-in": "if EDITED: abs = math.sqrt\ndef f(x): return abs(x)",
    "a patched library": "if EDITED: np.sin = np.cos\ndef f(x): return float(np.sin(x))",
    "a wrapper under the original's name": """
        if EDITED: math.exp = functools.wraps(math.exp)(lambda x: x + 1)
        def f(x): return math.exp(x)
        """,
    "an enum's value": """
        Kind = enum.Enum("Kind", {"A": 3 if EDITED else 2})
        def f(x): return x * Kind.A.value
        """,
    "a method that a class gains": """
        class Box:
            def __init__(self, x): self.x = x
        if EDITED: Box.__bool__ = lambda self: False
        def f(x): return x if Box(x) else -x
        """,
    "a base class": """
        class Base: pass
        class Box(*([Base] if EDITED else [])): pass
        def f(x): return x if isinstance(Box(), Base) else -x
        """,
    "a virtual base class": """
        class Base(abc.ABC): pass
        class Box: pass
        if not EDITED: Base.register(Box)
        def f(x): return x if isinstance(Box(), Base) else -x
        """,
    "two classes that become one": """
        made = lambda: type("Box", (), {})
        A = made()
        B = A if EDITED else made()
        def f(x): return x if isinstance(A(), B) else -x
        """,
    "the same code with other globals": """
        import types
        RATE = "a"
        def g(x): return x + (RATE == "a")
        if EDITED: g = types.FunctionType(g.__code__, {"RATE": "b", "__name__": "__main__"})
        def f(x): return g(x)
        """,
    "other built-ins": """
        import types
        names = {"__builtins__": {"abs": math.sqrt}} if EDITED else {}
        f = types.FunctionType((lambda x: abs(x)).__code__, names)
        """,
    "a closure's function": """
        f = (lambda step: lambda x: step(x))(math.cos if EDITED else math.sin)
        """,
    "warnings that become errors": """
        warnings.simplefilter("error" if EDITED else "ignore")
        def f(x): return float(np.log(-x))
        """,
    "the order of an argument": """
        def f(a): a.reshape(-1)[0] = 9; return float(a[0, 0])
        ARGUMENTS = lambda: (np.arange(6.0).reshape(2, 3).copy("F" if EDITED else "C"),)
        """,
}


@pytest.mark.parametrize("source", CHANGES.values(), ids=CHANGES)
def test_a_change_between_processes_is_seen(source, start):
    assert start(source)[0] != start(source, "edited")[0]


def test_an_edit_that_keeps_the_bytecode_moves_the_traceback(start, tmp_path):
    source = """
        import helper, traceback
        def f(x): return helper.inverse(x)
        try: anfir.compile(f)(0.0)
        except ZeroDivisionError as error: line = traceback.extract_tb(error.__traceback__)[-1][1]
        assert line == int(sys.argv[1])
        """
    for line in 2, 3:
        (tmp_path / "helper.py").write_text("def inverse(x):" + "\n" * (line - 1) + " return 1 / x")
        start(source, line)


def test_a_module_whose_package_was_never_imported(start):
    source = """
        plugin = sys.modules["plugins.rates"] = type(sys)("plugins.rates")
        plugin.RATE = 2
        def f(x): return x * plugin.RATE
        """
    assert [start(source) for _ in range(2)] == [("3.0", False), ("3.0", True)]


def test_describing_an_object_gives_no_warning():
    with warnings.catch_warnings(action="error"):
        assert published(object.__init_subclass__) is None  # `np.object` would warn


def test_a_users_primitive_is_seen(start):
    source = """
        def g(x): return x * 2
        def f(x): return float(g(x))
        if EDITED:
            from anfir import ops
            ops.primitive(g, jvp=[lambda d, out, x: d * 7])
            assert anfir.grad(f)(1.0) == 7
        else:
            assert anfir.grad(f)(1.0) == 2
        """
    for arguments in (), ("edited",), ():
        start(source, *arguments)


def test_a_warm_function_can_still_be_explained_and_take_new_sizes(start):
    source = """
        def f(x): return float((x * x).sum())
        ARGUMENTS = lambda: (np.eye(50),)
        g = anfir.compile(f)
        assert [g(np.eye(n)) for n in (50, 60, 70, 50)] == [50, 60, 70, 50] and g.compilations == 2
        assert ("anfir.passes" in sys.modules) != EDITED
        assert "return float" in g.explain(np.eye(50))
        """
    start(source)
    start(source, "edited")


def test_a_plugin_installed_later_is_found(start, tmp_path):
    source = """
        def f(x): return x + 1
        from anfir.api.entry_points import declared
        assert bool(declared()) == EDITED
        """
    assert [start(source)[1] for _ in range(2)] == [False, True]
    install_plugin(next((ROOT / "examples").glob("*/pyproject.toml")).parent, tmp_path)
    assert not start(source, "edited")[1]


def test_importing_loads_neither_the_compiler_nor_scipy():
    heavy = "anfir.passes", "anfir.library", "scipy", "importlib.metadata", "pluggy"
    assert (
        run_python("-c", f"import anfir, sys; print({{*sys.modules}} & {{*{heavy}}})") == "set()\n"
    )


def test_the_rules_for_scipy_wait_for_scipy(start):
    source = """
        def f(x): return x + 1
        anfir.compile(f)(1.0)
        assert "anfir.library.scipy.special" not in sys.modules
        from scipy.special import gammaln
        def f(x): return float(gammaln(x + 0.5))
        """
    start(source)
