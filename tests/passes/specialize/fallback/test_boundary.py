"""What the user is told of calls into Python, and objects that both sides use."""

import collections
import importlib
import json
import logging
import math
import sys
import threading
import types
import warnings

import numpy as np
import pandas as pd
import pytest

import anfir
from anfir.calling import origins
from anfir.calling.replay import log

pytestmark = pytest.mark.usefixtures("fallback")


def grown(x, n):
    for _ in range(n):
        x = np.stack([x, x])
    return x


def two_lines(x):
    y = json.loads("2") * x
    z = np.lib.stride_tricks.as_strided(x, (2,), (0,))
    return y.sum() + z.sum()


def test_strict_lists_every_line():
    with pytest.raises(anfir.CompileError) as caught:
        anfir.compile(two_lines, strict=True)(np.ones(2))
    assert "called from two_lines" in str(caught.value) and "as_strided" in str(caught.value)
    assert "y.sum()" not in str(caught.value)


def test_explain_gives_each_line_and_why():
    compiled = anfir.compile(two_lines)
    compiled(np.ones(2))
    lines = compiled.explain(np.ones(2)).splitlines()
    said = [lines[k - 1] + line for k, line in enumerate(lines) if "runs in Python" in line]
    assert len(said) == 2 and "json.loads" in said[0] and "as_strided" in said[1]
    assert compiled.compilations == 1


def test_one_warning_for_each_function_of_the_users(jit):
    compiled = jit(lambda x, n: grown(x, n).sum() + json.loads("1"))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert [compiled(np.ones(2), n) for n in (1, 2, 3)] == [5, 9, 17]
    (warning,) = caught
    assert warning.category is anfir.FallbackWarning and warning.filename == __file__
    assert "`grown`" in str(warning.message) and "number of dimensions" in str(warning.message)


def test_the_function_itself_never_runs_in_python(jit):
    with pytest.raises(anfir.CompileError, match="number of dimensions"):
        jit(grown)(np.ones(2), 2)


def test_a_type_that_changes_in_a_later_call_repeats_nothing(jit, capsys):
    def consume(queue, totals):
        while queue:
            totals[0] += 1
            print(len(queue))
            totals[1] += np.sum(queue.popleft())

    compiled, totals = jit(consume), np.zeros(2)
    for items in ([1.0] * 20, [1.0] * 10 + [2], [np.ones(2), 1.0, (1, 2)]):
        compiled(collections.deque(items), totals)
        assert capsys.readouterr().out.split() == [str(k) for k in range(len(items), 0, -1)]
    assert list(totals) == [34, 38]


def test_a_miss_after_the_log_is_full_is_refused_once(jit, monkeypatch):
    def fn(x, text):
        x += 1
        np.lib.stride_tricks.as_strided(np.ones(1000))
        return json.loads(text) * 2

    compiled, x = jit(fn), np.zeros(1000)
    assert compiled(x, "1") == 2
    monkeypatch.setattr(log, "MAX_BYTES", 100)
    with pytest.raises(anfir.CompileError, match="more work than can be replayed"):
        compiled(x, "1.5")
    assert compiled(x, "1.5") == 3 and x[0] == 3


def test_a_query_finds_the_functions_variables(jit):
    def selected(table, least):
        most = least + 2
        return table.query("x > @least and x <= @most")["x"].sum()

    assert jit(selected)(pd.DataFrame({"x": range(9)}), 3) == 9


def test_a_call_is_made_from_the_users_line(jit, caplog):
    def fn(adapter):
        adapter.warning("hello")

    jit(fn)(logging.LoggerAdapter(logging.getLogger("test"), {}))
    (record,) = caplog.records
    assert (record.pathname, record.lineno) == (__file__, fn.__code__.co_firstlineno + 1)


class Trainer:
    def __init__(self):
        self.step, self.stop = 0, False

    def check(self):
        self.stop = self.step >= 2


def test_a_callback_stops_training_early(jit):
    def fit(trainer, steps):
        while trainer.step < steps and not trainer.stop:
            trainer.step += 1
            anfir.callback(trainer.check, like=None)

    jit(fit)(trainer := Trainer(), 100)
    assert (trainer.step, trainer.stop) == (2, True)


def test_a_callback_refills_a_buffer(jit):
    buffer = np.zeros(8)

    def read(i):
        buffer[:] = i + 1

    def run(n):
        total = 0.0
        for i in range(n):
            anfir.callback(read, i, like=None)
            total += buffer[0]
        return total * json.loads("1")

    assert jit(run)(30) == 465


def test_print_shows_the_current_state(jit, capsys):
    state = types.SimpleNamespace(step=0)

    class Bar:
        def __str__(self):
            return f"step {state.step}"

    def run(bar):
        for _ in range(2):
            state.step += 1
            print(bar)

    jit(run)(Bar())
    assert capsys.readouterr().out == "step 1\nstep 2\n"


def waits_for_an_event(stop, limit):
    x, i = 0.0, 0
    while not stop.is_set() and i < limit:
        x, i = math.cos(x), i + 1
    return i < limit, x > 0


def waits_for_a_flag(stop, limit):
    x, i = 0.0, 0
    while not stop.stop and i < limit:
        x, i = math.cos(x), i + 1
    return i < limit, x > 0


@pytest.mark.parametrize("make", [threading.Event, Trainer])
def test_another_thread_stops_a_loop(make, jit):
    stop = make()
    is_event = make is threading.Event
    compiled = jit(waits_for_an_event if is_event else waits_for_a_flag)
    compiled(stop, 1)
    threading.Timer(0.05, stop.set if is_event else lambda: setattr(stop, "stop", True)).start()
    assert compiled(stop, 500_000_000)[0]


def test_threads_fill_their_own_slots_of_a_list():
    def work(out, k, u, steps):
        for _ in range(steps):
            u = np.sin(u)
        out[k] = float(u.sum())

    compiled, u, out = anfir.compile(work), np.ones(20_000), [0.0] * 8
    compiled(alone := [0.0] * 8, 0, u, 300)
    threads = [threading.Thread(target=compiled, args=(out, k, u, 300)) for k in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert out == [alone[0]] * 8


def test_a_list_that_is_only_appended_to_is_not_read(jit):
    compiled = jit(lambda items, x: items.append(x * 2))
    for items in ([], [object()] * 5000, ["a", 1.0]):
        before = list(items)
        compiled(items, 1.5)
        assert items == [*before, 3.0]
    assert compiled.compilations == 1


def test_a_name_and_a_length_may_differ_on_each_call():
    def fn(name, pairs):
        return f"{name}!", sum(pair[1] for pair in pairs)

    compiled = anfir.compile(fn, backend="numpy")
    for k in range(300):
        args = f"run{k}", [(i, 1.5) for i in range(k % 40)]
        assert compiled(*args) == fn(*args)
    assert compiled.compilations < 20


PACKAGE = """
MODE = 1.0


def _set(mode):
    global MODE
    MODE = mode


def use(mode):
    locals()
    _set(mode)


def scaled(x):
    return MODE * x
"""


def test_a_package_changes_a_global_that_its_compiled_code_reads(jit, tmp_path, monkeypatch):
    (tmp_path / "moody.py").write_text(PACKAGE)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(origins, "installed_folders", lambda: (str(tmp_path),))
    moody = importlib.import_module("moody")

    def fn(x):
        first = moody.scaled(x)
        moody.use(3.0)
        return first, moody.scaled(x)

    try:
        assert jit(fn)(2.0) == (2.0, 6.0)
    finally:
        del sys.modules["moody"]
