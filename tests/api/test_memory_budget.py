"""A gradient past its budget is the same gradient, with the same effects."""

import re

import numpy as np
import pytest
from checks import calls_of, last_stage, normal, run_python, write_script
from scipy.integrate import solve_ivp

import anfir
from anfir import ops

pytestmark = pytest.mark.usefixtures("users_path")


def rebinding(u, c, n):
    previous = u
    for _ in range(n):
        previous, u = u, 2 * u - previous + c * np.sin(np.roll(u, 1) - u)
    return np.sum(u**2)


def swapping(u, c, n):
    previous, u, record = u.copy(), u.copy(), np.zeros((n, 2))
    for t in range(n):
        previous[1:-1] = 2 * u[1:-1] - previous[1:-1] + c * np.sin(u[2:] - 2 * u[1:-1] + u[:-2])
        previous, u = u, previous
        record[t] = u[3:5]
    return np.sum(record**2) + u[1]


def through_views(u, c, n):
    u = u.copy()
    left, right = u[:-1], u[1:]
    for _ in range(n):
        left += c * np.sin(right)
    return np.sum(u**2)


def tangled(u, c, n):
    a = b = u.copy()
    for _ in range(n):
        a[1:] += c * np.sin(b[:-1])
        a, b = b, a
    return np.sum(a**2)


def tangling(u, c, n):
    a, b = u.copy(), u.copy()
    for t in range(n):
        a[1:] += c * np.sin(b[:-1])
        b = a[::-1] if t > 20 else b
    return np.sum(a**2)


def until_done(u, c, n):
    t = 0.0
    while t < c * n:
        u = u - c * np.sin(u[::-1])
        t += c * (1.05 + np.tanh(u[0]) ** 2)
        if t > 1000:
            break
    return t + np.sum(u**2)


def numbers(u, c, n):
    x = u[0]
    for i in range(n):
        x = np.sin(x) + c * u[i % 7]
    return x


def nested(u, c, n):
    total = 0.0
    for shot in range(n // 8):
        v = u * (1 + shot)
        for _ in range(n):
            v = v + c * np.cos(v)
        total += np.sum(v**2)
    return total


def listing(u, c, n):
    found = [u]
    for _ in range(n):
        found.append(np.sin(found[-1]) + c)
    return sum(np.sum(x * x) for x in found)


@pytest.mark.parametrize(
    "fn",
    [rebinding, swapping, through_views, tangled, tangling, until_done, numbers, nested, listing],
)
def test_the_budget_changes_no_result(fn, jit):
    plain, sparing = (jit(anfir.value_and_grad(fn, (0, 1), memory=x)) for x in (None, 1))
    for n in 41, 0, 1, 5, 6:
        args = normal(100), 0.05, n
        (value, slopes), (same, others) = plain(*args), sparing(*args)
        assert same == pytest.approx(value, 1e-13)
        for got, want in zip(others, slopes, strict=True):
            np.testing.assert_allclose(got, want, rtol=1e-10, atol=1e-11)


def test_draws_and_prints_happen_once(jit, capsys):
    def walk(c, rng, n):
        x = np.ones(3000)
        for t in range(n):
            x = x + c * np.sin(x) * rng.normal(size=3000) + rng.random()
            print(t)
        return np.sum(x**2)

    generators = [np.random.default_rng(1) for _ in range(2)]
    want = anfir.jvp(lambda c: walk(c, generators[0], 40), (0.1,), (1.0,))[1]
    printed = capsys.readouterr().out
    assert jit(anfir.grad(walk, memory=1))(0.1, generators[1], 40) == pytest.approx(want, 1e-10)
    assert capsys.readouterr().out == printed
    assert generators[0].random() == generators[1].random()


def test_second_derivatives_pass_a_budget():
    args = normal(100), 0.05, 30
    sparing = anfir.grad(anfir.grad(rebinding, 1, memory=1), 1, memory=1)
    assert sparing(*args) == pytest.approx(anfir.hessian(rebinding, 1)(*args), 1e-9)


@pytest.mark.usefixtures("fallback")
def test_an_ode_solver_passes_a_budget():
    def loss(k):
        solution = solve_ivp(lambda t, y: -k * y**2, (0, 9), np.ones(100), max_step=0.1)
        return np.sum(solution.y[:, -1])

    assert anfir.grad(loss, memory=1)(0.3) == pytest.approx(-900 / 3.7**2, 1e-6)


def test_a_short_run_compiles_no_checkpoints():
    assert len(calls_of(ops.loop, last_stage(anfir.grad(until_done), normal(100), 0.1, 9))) == 2


@pytest.mark.parametrize(("memory", "error"), [("1GB", TypeError), (-1, ValueError)])
def test_a_bad_budget_is_named(memory, error):
    with pytest.raises(error, match="`memory`"):
        anfir.grad(numbers, memory=memory)


LONG_RUN = """
    import io, resource
    import numpy as np
    import anfir
    from anfir.calling import budget

    budget._MOST = 16 << 20
    seen = io.StringIO()

    def decay(c, n, rng):
        u = np.ones(20_000)
        for t in range(n):
            u = u * (1 - c) {more}
        return u.mean()

    slope, rng = anfir.grad(decay), np.random.default_rng(0)
    slope(1e-4, 20, rng), slope(1e-4, 21, rng)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    for _ in range(2):
        assert abs(slope(1e-4, 2000, rng) / (-2000 * 0.9999**1999) - 1) < 1e-9
    print(seen.tell(), (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) >> 10)
"""


@pytest.mark.parametrize(
    ("more", "calls"),
    [("", 0), ("; seen.write('.')", 4041), ("* (1 + 1e-13 * rng.random(20_000))", 0)],
    ids=["pure", "open", "drawing"],
)
def test_a_long_run_stays_within_the_default_budget(more, calls, tmp_path):
    script = write_script(tmp_path, LONG_RUN.format(more=more))
    made, mebibytes = map(int, run_python(script, ANFIR_VERIFY="0").split())
    assert made == calls
    assert mebibytes < 100  # the tape would take 300


def test_running_out_of_memory_says_what_was_stored():
    def growing(c, n):
        total = c
        for k in range(n):
            wide = np.sin(np.arange(100_000 ** (2 * k + 1)) * total)
            total = np.sum(wide * wide * total)
        return total

    with pytest.raises(MemoryError) as caught:
        anfir.grad(growing)(0.5, 2)
    assert re.search(r"storing .*`wide`.*test_memory_budget.py:\d+", str(caught.value))


@pytest.mark.usefixtures("fallback")
def test_draws_in_nested_loops():
    def walk(x, n):
        generator = np.random.default_rng(0)
        for _ in range(n):
            for _ in range(30):
                x = x + 0.01 * x * generator.normal(size=5)
        return x.sum()

    gradient = anfir.grad(anfir.compile(walk, backend="numpy"), memory=1000)(np.ones(5), 20)
    assert gradient.sum() == pytest.approx(walk(np.ones(5), 20), rel=1e-12)
