import functools
import gc
import importlib.metadata
import importlib.util
import inspect
import os
import re
import tempfile
import textwrap
import zlib
from unittest import mock

import hypothesis
import pytest
from strictness import make_strict_the_default, python_allowed

import anfir
from anfir import loading
from anfir.cache.programs import Stored
from anfir.ir.nodes import OPERATORS
from anfir.ops.base import PRIMITIVES, STANDS_FOR

loading.load_everything()  # some tests list the registries
loading.load_scipy_rules(is_all_wanted=True)
make_strict_the_default()
os.environ["ANFIR_VERIFY"] = "1"
os.environ.pop("ANFIR_DISABLE", None)
_CACHE = tempfile.TemporaryDirectory(prefix="anfir-cache-")
os.environ["ANFIR_CACHE_DIR"] = _CACHE.name
_source_of = functools.cache(inspect.getsource)

# The same examples on every run. `--hypothesis-profile=explore` looks for new ones.
hypothesis.settings.register_profile("explore", max_examples=5000, derandomize=False, deadline=None)
hypothesis.settings.register_profile("repeatable", derandomize=True, deadline=None)
hypothesis.settings.load_profile("repeatable")


@pytest.fixture(params=["native", "numpy"])
def backend(request):
    return request.param


@pytest.fixture
def jit(backend):
    return functools.partial(anfir.compile, backend=backend)


@pytest.fixture
def fallback():
    """What has no native form runs in Python, as it does for users. Other tests are strict."""
    with python_allowed():
        yield


@pytest.fixture
def only_strict():
    """For a test of a refusal that only `strict` makes."""


def _expects_refusal_both_ways(function, fixtures):
    """Otherwise a refusal could turn into a wrong answer for users, and no test would see it."""
    if "fallback" in fixtures or "only_strict" in fixtures:
        return False
    body = _source_of(function).partition("):\n")[2]
    return bool(re.search(r"CompileError|(is_refused|refusal)\(", body))


def _can_be_left_out(item):
    """Two in three NumPy twins of native tests. Those that check more than it does stay."""
    fixtures = getattr(item, "fixturenames", ())
    if not hasattr(item, "callspec") or item.callspec.params.get("backend") != "numpy":
        return False
    is_twin = not any("backend" in str(x.args[0]) for x in item.iter_markers("parametrize"))
    is_needed = "users_path" in fixtures or _expects_refusal_both_ways(item.function, fixtures)
    return is_twin and not is_needed and zlib.crc32(item.name.encode()) % 3 != 0


def pytest_collection_modifyitems(config, items):
    """This keeps a whole run short. `-k` and ANFIR_TEST_ALL=1 leave nothing out."""
    if not (os.environ.get("ANFIR_TEST_ALL") or config.option.keyword):
        left_out = dict.fromkeys(
            x for x in items if x.get_closest_marker("slow") or _can_be_left_out(x)
        )
        config.hook.pytest_deselected(items=list(left_out))
        items[:] = [item for item in items if item not in left_out]


def pytest_collection_finish():
    gc.freeze()  # or each full collection walks all the tests and all of SciPy


def pytest_generate_tests(metafunc):
    fixtures = metafunc.fixturenames
    if "backend" not in fixtures and _expects_refusal_both_ways(metafunc.function, fixtures):
        metafunc.parametrize("strictness", ["strict", "lenient"], indirect=True)


@pytest.fixture(autouse=True)
def strictness(request):
    """A test of a refusal also runs with `fallback`: as its native twin, or else a second time."""
    if getattr(request, "param", None) == "lenient" or (
        _is_native(request.node)
        and _expects_refusal_both_ways(request.function, request.fixturenames)
    ):
        request.getfixturevalue("fallback")


@pytest.fixture
def unverified(monkeypatch):
    """Compile as users do: through the disk cache, and with no check after each pass."""
    monkeypatch.delenv("ANFIR_VERIFY")


@pytest.fixture
def users_path(request):
    """Native code is `unverified`. The same test on the NumPy back end still checks the passes."""
    if _is_native(request.node):
        request.getfixturevalue("unverified")


def _is_native(item):
    return hasattr(item, "callspec") and item.callspec.params.get("backend") == "native"


@pytest.hookimpl(wrapper=True)
def pytest_pyfunc_call(pyfuncitem):
    """One in four tests on the users' path runs again, and must find all its code on disk."""
    result = yield
    is_chosen = os.environ.get("ANFIR_TEST_ALL") or zlib.crc32(pyfuncitem.name.encode()) % 4 == 0
    if is_chosen and "users_path" in pyfuncitem.fixturenames and _is_native(pyfuncitem):
        test = pyfuncitem.obj
        with mock.patch.object(Stored, "save") as save:
            test(**{name: pyfuncitem.funcargs[name] for name in inspect.signature(test).parameters})
        assert not save.called, "the second run missed the disk cache"
    return result


@pytest.fixture
def registries():
    """Primitives belong to the process, so those of a test are taken out again."""
    with mock.patch.dict(OPERATORS), mock.patch.dict(PRIMITIVES), mock.patch.dict(STANDS_FOR):
        yield


@pytest.fixture
def load(tmp_path):
    """Writes source to `model.py` in a temporary folder, and imports it."""

    def load(source):
        path = tmp_path / "model.py"
        path.write_text(textwrap.dedent(source).lstrip("\n"))
        spec = importlib.util.spec_from_file_location("model", path)
        module = importlib.util.module_from_spec(spec)
        # Cached bytecode would stand in for another source of the same length and second.
        exec(compile(path.read_text(), str(path), "exec"), vars(module))
        return module

    return load
