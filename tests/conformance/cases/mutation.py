"""Writes, views, aliasing, effects and captured state."""

import math
import types
from dataclasses import dataclass

import numpy as np

from conformance.spec import case, scenario

# Writes and the order of reads around them


@case(lambda r: (r.normal(size=4), 2.0), wrt=(0, 1))
def augmented_assignment_writes_but_rebinding_does_not(x, k):
    a, b, s = x.copy(), x.copy(), k
    old_a, old_b, old_s = a, b, s
    a += k
    b = b + k
    s += 1.0
    return np.sum(old_a * a + old_b * b) + old_s * s


@case(lambda r: (r.normal(size=40),), wrt=(0,))
def overlapping_slices_act_as_if_copied(x):
    x[1:] = x[:-1]
    x[:-3] = x[3:]
    x[2:] *= x[:-2]
    x[:] = x[::-1]
    return x @ np.arange(40.0)


@case(lambda r: (r.normal(size=(5, 5)),), wrt=(0,))
def update_reads_the_array_it_writes(a):
    a += a.T
    a -= a[0]
    a[:, :] = a @ a
    return np.sum(np.sin(a) * np.arange(5.0))


@case(lambda r: (r.normal(size=5), np.zeros(5)), wrt=(0,))
def values_taken_before_a_write_keep_the_old_data(x, out):
    element, product, window = x[1], x * x, x[1:3]
    out[:] = x
    x *= 3.0
    return element + product.sum() + window.sum() + out @ x


@case(lambda r: (r.normal(size=4),), wrt=(0,))
def same_expression_before_and_after_a_write(x):
    first = np.exp(x).sum() + x[2]
    x[2] = x[0] * x[1]
    second = np.exp(x).sum() + x[2]
    return first * second


@case(lambda r: (r.normal(size=3),), wrt=(0,))
def equal_allocations_stay_separate(x):
    a, b = np.zeros(3), np.zeros(3)
    c, d = x * 2, x * 2
    a[0] = x[1]
    c += 1.0
    return np.sum((a + 2 * b + 3 * c + 4 * d) ** 2)


@case(lambda r: (r.normal(size=(3, 2)),))
def swapping_elements_works_and_swapping_rows_does_not(a):
    a[0, 0], a[0, 1] = a[0, 1], a[0, 0]
    a[[0, 1]] = a[[1, 0]]
    a[1], a[2] = a[2], a[1]


@case(lambda r: (r.normal(size=4), r.normal(size=4), np.array([2, 0, 2, -2])), wrt=(0, 1))
def repeated_indices_in_set_add_and_add_at(x, v, index):
    last_wins, added_once, added_each = x.copy(), x.copy(), x.copy()
    last_wins[index] = v
    added_once[index] += v
    np.add.at(added_each, index, v)
    return np.sum(last_wins**2 + np.sin(added_once) + added_each**3)


@case(lambda r: (r.normal(size=(3, 4)), 0.2), lambda r: (r.normal(size=(3, 4)), 9.0), wrt=(0, 1))
def writes_through_a_boolean_mask(a, cap):
    high = a > cap
    a[high] = cap
    a[~high] *= a[~high]
    a[a[:, 0] > 0.1, 1:] += 1.0
    return np.sum(a * np.arange(4.0))


@case(lambda r: (r.normal(size=5), r.normal(size=5)), wrt=(0, 1))
def out_argument_fill_and_sort_in_place(x, y):
    work = np.empty(5)
    same = np.multiply(x, y, out=work)
    np.exp(work, out=work)
    np.add(x, same, out=x, where=y > 0)
    x.sort()
    y.fill(same[0])
    return x @ np.arange(5.0) + y.sum()


@case(lambda r: (np.ones(3), 3), lambda r: (np.ones(3), 5), raises=True)
def writes_and_prints_before_an_error_remain(x, n):
    for i in range(n):
        print("writing", i)
        x[i] = 10.0 * i
    x[0] = -1.0


# Views and copies


@case(lambda r: (r.normal(size=(4, 6)),), wrt=(0,))
def writes_through_views_of_views(a):
    b = a.copy()
    b.T[1:, ::-2][0] = a[0, :2]
    b.reshape(2, 12)[1, 3:9] *= a[1]
    b[None, ..., 2][0] += 1.0
    return np.sum(b * b * a)


@case(
    lambda r: (r.normal(size=(3, 4)),),
    lambda r: (r.normal(size=(4, 3)).T,),
    lambda r: (r.normal(size=(3, 8))[:, ::2],),
    lambda r: (r.normal(size=(3, 8))[:, :4],),
)
def reshape_and_ravel_are_views_only_when_the_layout_allows(a):
    a.reshape(-1)[1] = 100.0
    a.ravel()[2] = 200.0
    a.flatten()[3] = 300.0
    a.T.reshape(12)[4] = 400.0
    a.flat[5] = 500.0


@case(lambda r: (r.normal(size=(3, 4)),), lambda r: (r.normal(size=(4, 3)).T,))
def the_layout_of_a_result_decides_whether_ravel_is_a_view(a):
    doubled, method, function = a * 2, a.copy(), np.copy(a)
    doubled.ravel()[1] = 50.0
    method.ravel()[1] = 50.0
    function.ravel()[1] = 50.0
    return doubled, method, function


@case(lambda r: (r.normal(size=(3, 3)), np.array([0, 2])), wrt=(0,))
def fancy_indexing_gives_a_copy(a, rows):
    picked = a[rows]
    picked += 1.0
    a[rows][0] = 7.0
    a[a > 0][:] = 0.0
    a[1][rows] = picked[0, :2]
    return np.sum(a**2) + picked.sum()


@case(lambda r: (np.arange(5.0),), lambda r: (np.arange(5),))
def conversions_copy_only_when_they_must(x):
    np.asarray(x[1:])[0] = 10
    np.asarray(x, dtype=np.float64)[2] = 20
    np.array(x)[3] = 30
    x.astype(np.float64)[4] = 40
    (x + 0)[0] = 50


@case(lambda r: (r.normal(size=(3, 4)),), wrt=(0,))
def iteration_yields_row_views_and_sees_later_writes(a):
    for row in a:
        row /= np.sqrt(row @ row)
    line = a[0]
    for i, v in enumerate(line[:-1]):
        line[i + 1] += v * v
    return np.sum(a * np.arange(4.0))


# Aliasing


@scenario()
def arguments_may_share_memory(jit):
    @jit
    def f(dst, src):
        for i in range(len(dst)):
            dst[i] += src[i]
        dst *= 2.0
        return src.sum()

    a, b, c = np.arange(20.0), np.arange(20.0), np.arange(20.0)
    return f(a, np.ones(20)), f(a, a), f(b[1:], b[:-1]), f(c, c[::-1]), a, b, c


@case(
    lambda r: (np.ones(3), r.normal(size=3), 1.0),
    lambda r: (np.ones(3), r.normal(size=3), -2.0),
    wrt=(0, 1, 2),
)
def which_array_is_written_depends_on_the_data(a, b, k):
    target = a if k > 0 else b[::-1]
    target[0] = k * b[1]
    target *= k
    return np.sum(a * a) + b @ np.arange(3.0)


@case(lambda r: (r.normal(size=7), 3), lambda r: (r.normal(size=7), 4), wrt=(0,))
def two_buffers_swap_roles_each_step(u, steps):
    old, new = u, np.zeros_like(u)
    for _ in range(steps):
        new[1:-1] = np.tanh(old[:-2] + old[2:]) - new[1:-1]
        old, new = new, old
    return np.sum(old**2) + u.sum()


def damp(v, k):
    v *= k
    v = v + 1.0
    v[0] = 0.0
    return v


@case(lambda r: (r.normal(size=6), 0.5), wrt=(0, 1))
def callee_writes_to_its_argument_mid_expression(x, k):
    total = x.sum() + damp(x[::2], k).sum() + x.sum()
    damp(x, k)
    return total * x[2]


@case(lambda r: (r.normal(size=3), 3), wrt=(0,))
def a_list_holds_references_not_snapshots(x, n):
    state, aliases, copies = x.copy(), [], []
    for _ in range(n):
        state *= x
        aliases.append(state)
        copies.append(state.copy())
    return np.sum(np.stack(aliases)) + np.sum(np.stack(copies) ** 2)


@case(lambda r: (2.0, 3))
def lists_alias_like_arrays(v, n):
    shared, separate = [[0.0] * 2] * n, [[0.0] * 2 for _ in range(n)]
    shared[0][1] = separate[0][1] = v
    same, row = separate[1], separate[2]
    same += [v]
    row = row + [v]
    return shared, separate, row


@scenario()
def results_alias_what_they_alias_in_python(jit):
    @jit
    def f(x):
        y = x + 1
        return x, x[1:], x.copy(), y, y[::-1], x + 1

    x = np.arange(4.0)
    same, view, copy, y, backwards, twin = f(x)
    view[0], copy[2], y[0] = 10.0, 20.0, 30.0
    return same is x, x, copy, backwards, twin


@scenario()
def each_call_returns_fresh_memory(jit):
    @jit
    def f(k):
        return np.array([1.0, 2.0]), np.zeros(2), np.arange(3) * k, [0.5]

    first = f(2)
    for part in first:
        part[0] = 99
    return first, f(3), f(2)


# Objects and containers that the caller can see


@dataclass
class Particle:
    position: np.ndarray
    speed: float
    bounces: int = 0

    def advance(self, dt):
        self.position += self.speed * dt
        if self.position[0] > 1:
            self.speed = -0.9 * self.speed
            self.bounces += 1


@case(lambda r: (Particle(r.random(2), 1.1), 0.3), wrt=(1,))
def method_updates_the_fields_of_an_argument(p, dt):
    for _ in range(6):
        p.advance(dt)
    return p.position.sum() * p.speed


@case(lambda r: ({"m": np.ones(2), "t": 0}, [0.5], r.normal(size=2)))
def updates_a_dict_and_a_list_argument(state, history, g):
    state["t"] += 1
    state["m"] *= 0.9
    state["m"] += 0.1 * g
    state["last"] = g
    history.append(float(g @ g))


# Captured state and random numbers

RATE = 0.0
CALLS = 0


@scenario()
def globals_attributes_and_helpers_are_read_at_each_call(jit):
    global RATE
    RATE, config, helper = 2.0, types.SimpleNamespace(steps=2, tags={"bias": 1.0}), math.sin
    f = jit(lambda x: helper(x) * RATE + config.steps + config.tags["bias"])
    seen = [f(1.0)]
    RATE = 3.0
    seen.append(f(1.0))
    config.steps, config.tags["bias"] = 5, np.ones(2)
    seen.append(f(1.0))
    helper = math.cos
    return seen, f(1.0)


@scenario()
def writing_a_global(jit):
    global CALLS

    @jit
    def f(x):
        global CALLS
        CALLS += 1
        return x * CALLS

    CALLS = 0
    return f(1.5), f(1.5), CALLS


@scenario()
def writes_to_a_captured_array_that_is_also_an_argument(jit):
    table = np.zeros(3)

    @jit
    def f(x):
        table[0] += 1.0
        return x[0] + table[1]

    return f(np.ones(3)), f(table), f(table[::-1]), table


@scenario()
def a_mutable_default_lives_across_calls(jit):
    def f(v, total=np.zeros(2)):
        total += v
        return total.sum()

    g = jit(f)
    return g(1.0), g(1.0), g(1.0, np.ones(2)), f(1.0), g(1.0)


@scenario()
def a_bound_method_follows_its_object(jit):
    one, other = Particle(np.zeros(2), 1.0), Particle(np.zeros(2), 3.0)
    advance_one, advance_other = jit(one.advance), jit(other.advance)
    advance_one(0.5)
    one.speed, one.position = 4.0, np.full(2, 0.25)
    advance_one(0.5)
    advance_other(0.1)
    return one, other


@case(lambda r: (r, 0.5), wrt=(1,))
def a_generator_gives_numpys_stream_and_advances(rng, sigma):
    rng.random()
    x = rng.normal() - rng.normal()
    while rng.random() < 0.9:
        x += sigma * rng.standard_normal(3).sum()
    return x * x + rng.integers(0, 10)


@scenario()
def the_global_random_state_is_shared_with_the_caller(jit):
    f = jit(lambda n: np.random.rand(n) + np.random.randn())
    np.random.seed(7)
    first, second, outside = f(3), f(3), np.random.rand()
    np.random.seed(7)
    return first, second, outside, f(3)
