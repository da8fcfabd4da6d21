"""Array code that is aimed at fusion through rolls, slices, joins, masks and short last axes."""

import random

from fuzz.program import Parameter, Program


class _Stencil:
    """All arrays have the shape of `u`."""

    def __init__(self, seed, shape, is_smooth):
        self.random, self.ndim, self.is_smooth = random.Random(seed), len(shape), is_smooth
        self.has_columns = shape[-1] in "23"
        self.names = ["u", "v", "x", "y"]

    def pick(self, *options):
        return self.random.choice(options)

    def key(self, axis, part):
        return ":, " * axis + part

    def mask(self):
        return self.pick("fixed", "~fixed", f"({self.pick(*self.names)} > 0.3)")

    def array(self, depth=2):
        if not depth or self.random.random() < 0.15:
            return self.pick(*self.names)
        a, b, axis = self.array(depth - 1), self.array(depth - 1), self.random.randrange(self.ndim)
        head, tail, first = (self.key(axis, part) for part in (":-1", "1:", ":1"))
        shift = self.pick(1, -1, 1, -1, 2, -3, 0, 8, 11)
        forms = [f"({a} - 0.5 * {b})", f"np.sin({a} * {b})", f"np.roll({a}, {shift}, {axis})"]
        forms += [f"(np.roll({a}, 1, {axis}) + np.roll({a}, -1, {axis}) - {b}) / 3"]
        forms += [f"np.roll({a}, ({shift}, 1), ({axis}, 0))", f"np.hypot({a}, {b} + 9) / 9"]
        forms += [f"np.concatenate(({b}[{first}], (0.5 * {a} + {b})[{head}]), {axis})"]
        forms += [f"np.concatenate((np.diff(np.sin({a}), axis={axis}), {b}[{first}]), {axis})"]
        forms += [f"np.concatenate(((0.5 * {a})[{tail}], {b}[{first}]), {axis})"]
        forms += [
            f"({a} * np.sin({b}.sum({axis}, keepdims=True)))",
            f"np.where({self.mask()}, {a}, {b})",
        ]
        forms += [f"(0.5 * {a} + np.zeros(sizes))", f"({a} * 1j + {b}).conj().imag"]
        if self.ndim == 2:
            turned = f"np.cross({a}[:, [0, 1, -1]], {b}[:, [-1, 0, 0]])"
            pairs = f"({a}[:, None] - {b}[:4])"
            forms += [f"({a} * np.sin({turned} ** 2).sum(1)[:, None])"] * self.has_columns
            forms += [f"({pairs} * np.sin(({pairs} ** 2).sum(-1, keepdims=True))).mean(1)"]
        return self.pick(*forms)

    def statement(self):
        target = self.pick("u", "v", *["x"] * (not self.is_smooth))
        a, b, axis = self.array(), self.array(1), self.random.randrange(self.ndim)
        inner, head, tail = (self.key(axis, part) for part in ("1:-1", ":-2", "2:"))
        forms = [[f"{self.pick('u', 'v')} = 0.5 * {a}"]] * 2
        forms += [[f"m = {self.mask()}", line] for line in [
            f"{target}[m] = 0.25",
            f"{target}[m] = np.sin({a}[m]) * {b}[m]",
            f"{target}[m] *= np.cos({a}[m])",
            f"{target}[m] = {a}[m][::-1]",
            f"total += np.sum(np.sqrt(1 + {a}[m] ** 2))",
            f"total += np.max({a}[m], initial=-1.0) + np.sum(np.cumsum({b}[m])) / 99",
        ]]  # fmt: skip
        forms += [[f"flux = {a} * 0.25", f"{target}[{inner}] += flux[{tail}] - flux[{head}]"]]
        forms += [[f"flux = {b} * 0.25", f"{target}[0] = 0.5", f"v[{inner}] = flux[{tail}]"]]
        forms += [[f"{target}[...] = np.minimum({target}, {target}[:1] + {b})"]]
        forms += [[f"{target}[k > 3] = {b}[0]"], [f"total += np.sum(np.argmax({a}, {axis})) / 99"]]
        return self.pick(*forms)


def generate(seed):
    pick = random.Random(-seed).choice
    shape, is_smooth = pick([("n",), ("n",), ("n", "m"), ("n", "3"), ("n", "2")]), seed % 2 == 0
    stencil = _Stencil(seed, shape, is_smooth)
    body = [line for _ in range(pick([1, 2, 3])) for line in stencil.statement()]
    body = pick([body, ["for step in range(len(k) % 2 + 2):", *(f"    {line}" for line in body)]])
    lines = [
        "u, v, total, fixed = x * 0.5, y + 0.25, 0.0, np.cos(np.cumsum(x * 0 + 1, 0)) > 0",
        "k = np.arange(len(x)) * 7 % 10",
        "sizes = (int(np.sum(k * 0 + 1)), *x.shape[1:])",
        *body,
        "return total + np.sum(u * v)" if is_smooth else "return total, u, v",
    ]
    layouts = ["C", "C", "C", "F", "strided"]
    parameters = (
        Parameter("x", shape, "float64", pick(layouts), False),
        Parameter("y", shape, "float64", pick(layouts + ["x"] * (not is_smooth)), False),
    )
    calls = (
        {"n": pick([70, 131]), "m": pick([9, 67])},
        {"n": pick([1, 2, 9, 33]), "m": pick([1, 5])},
    )
    source = "\n    ".join(["def f(x, y):", *lines])
    return Program(source, parameters, calls, seed, is_smooth, "stencils")
