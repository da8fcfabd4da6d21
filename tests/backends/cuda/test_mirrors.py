"""The host and the device see each other's writes, and move little."""

import numpy as np
import pytest
from checks import normal, same_as_cpython

import anfir


def agrees(fn, *args):
    same_as_cpython(fn, *args, backend="cuda")


def wave(u, steps, listens):
    previous, heard = u.copy(), 0.0
    for t in range(steps):
        previous[1:-1] = 0.4 * (u[2:] + u[:-2]) - previous[1:-1]
        previous, u = u, previous
        if listens:
            u[100, 7] += np.sin(t)
            heard += u[103, 7] + u[99, 5:8].sum()
    return u, heard


def test_a_time_loop_moves_nothing_and_never_waits(traffic):
    agrees(wave, u := normal(400, 400), 20, None)
    assert (traffic["up"], traffic["waits"], traffic["live"]) == (u.nbytes, 1, 0)


def test_single_elements_move_alone(traffic):
    agrees(wave, u := normal(400, 400), 20, "yes")
    assert traffic["up"] + traffic["down"] < 2 * u.nbytes + 2000


def test_a_serial_loop_fetches_its_array_once(traffic):
    def f(x):
        y = x * 2
        for i in range(1, len(y)):
            y[i] += 0.5 * y[i - 1]
        return y * x

    agrees(f, normal(100_000))
    assert traffic["waits"] < 20


def test_small_work_stays_on_the_host(traffic, monkeypatch):
    monkeypatch.delenv("ANFIR_CUDA_MIN_ELEMENTS")
    f = anfir.compile(lambda x: np.exp(x).sum(), backend="cuda")
    assert f(np.zeros(1000)) == 1000 and not traffic["sweeps"]
    assert f(np.zeros(100_000)) == 100_000 and traffic["sweeps"]


def test_tapes_stay_on_the_device(traffic):
    def f(u):
        for _ in range(10):
            u = np.sin(u) * u[::-1]
        return u.sum()

    u = 1 + normal(5000) / 9
    np.testing.assert_allclose(anfir.compile(anfir.grad(f), backend="cuda")(u), anfir.grad(f)(u))
    assert traffic["up"] + traffic["down"] < 2.1 * u.nbytes and not traffic["live"]


def test_what_has_no_kernel_runs_on_the_host():
    def f(a):
        b = a @ a.T + np.eye(len(a))
        z = np.fft.fft(np.linalg.solve(b, a * 2)) * 1j
        return np.sort(z.real) * 3, b[b > 1].sum(), np.argmax(b * 2, 1), (z + z).copy()

    agrees(f, normal(30, 40))


def test_only_an_arguments_own_elements_are_written():
    def f(part):
        part *= 2

    whole = np.ones((100, 4))
    anfir.compile(f, backend="cuda")(whole[::-1, 1])
    assert (whole == [1, 2, 1, 1]).all()


def test_arguments_that_overlap():
    def f(a, b):
        a += b * 2
        b *= a
        return a + b

    ours, theirs = normal(500), normal(500)
    assert (
        anfir.compile(f, backend="cuda")(ours[1:], ours[:-1]) == f(theirs[1:], theirs[:-1])
    ).all()
    assert (ours == theirs).all()


def test_python_sees_writes_so_far(capsys):
    state, seen = np.ones(200), []

    def look(x):
        seen.append((x.sum(), state.sum()))

    def f(state):
        for _ in range(2):
            state *= 2
            anfir.callback(look, state + 1, like=None)
            print([state[:100] * 3][0].max(), state[:2] * 1)

    anfir.compile(f, backend="cuda")(state)
    assert seen == [(600, 400), (1000, 800)]
    assert capsys.readouterr().out == "6.0 [2. 2.]\n12.0 [4. 4.]\n"


def test_lists_of_arrays_come_back():
    def f(x, kept, n):
        rows = [x * k for k in range(n)]
        kept.append(rows[-1] + 1)
        return rows, {"same": rows[0], "view": rows[1][::-1]}

    agrees(f, normal(200), [normal(200)], 4)


def test_a_map_over_rows():
    def f(x):
        def row(v):
            total = 0.0
            while total < 5:
                total += np.abs(v).max()
            return v * total

        return anfir.vmap(row)(x * 2) + 1

    x = normal(6, 100)
    np.testing.assert_array_equal(anfir.compile(f, backend="cuda")(x), anfir.compile(f)(x))


def test_a_bad_index_raises_at_its_line_after_the_earlier_writes(traffic):
    def f(a, i):
        a += 1
        b = a[i * 2]
        a += 1
        return b

    compiled, a = anfir.compile(f, backend="cuda"), np.zeros(200)
    with pytest.raises(IndexError, match="index 298 is out of bounds") as caught:
        compiled(a, np.arange(150))
    assert "a[i * 2]" in str(caught.traceback[-1]) and (a == 1).all() and not traffic["live"]
    assert (compiled(a, np.arange(100)) == 2).all()


def test_a_full_device_is_a_memory_error_and_the_function_stays_usable(traffic):
    def f(x, n):
        return np.sort(x[:, None] * np.arange(n), 0)[-1, -1]

    compiled, x = anfir.compile(f, backend="cuda"), np.ones(1 << 18)
    with pytest.raises(MemoryError):
        compiled(x, 1 << 17)
    assert compiled(x, 9) == 8 and not traffic["live"]


def test_explain_says_where_each_line_runs():
    def f(x):
        y = np.sort(x * 2)
        return (y * y).sum()

    text = anfir.compile(f, backend="cuda").explain(normal(5000))
    assert "`sort` runs on the host" in text and "a fused kernel on the GPU" in text
    assert "the host waits for the GPU, to fetch f64" in text


def test_a_join_with_a_number_in_a_time_loop_does_not_wait_each_time(traffic, monkeypatch):
    def f(y):
        rates = y * 2
        for _ in range(20):
            y = np.concatenate(([rates[0]], rates[1:] * y[:-1])) * 0.5
        y[3:9:2] = 1.0, 2.0, 3.0
        return y

    monkeypatch.delenv("ANFIR_CUDA_MIN_ELEMENTS")
    agrees(f, normal(100_000))
    assert traffic["waits"] <= 3
