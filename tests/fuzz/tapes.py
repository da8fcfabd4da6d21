"""Loops that are aimed at what a gradient stores: rereads, handovers, winners and checkpoints."""

import random

import numpy as np

import anfir
from fuzz.derivatives import reverse_mode
from fuzz.oracle import ArrayTrial
from fuzz.program import Parameter, Program


class _Steps:
    """`u`, `v` and `w` have one shape. `t` counts the steps, and `i` the elements."""

    def __init__(self, seed):
        self.random = random.Random(seed)

    def pick(self, *options):
        return self.random.choice(options)

    def name(self):
        return self.pick("u", "u", "v", "w", "x", "y")

    def array(self):
        a, b = self.name(), self.name()
        return self.pick(
            f"np.sin({a} * {b})", f"(0.5 * {a} - 0.3 * {b}[::-1])", f"np.cos({a}) * {b}[t]"
        )

    def stencil(self):
        a = self.name()
        parts = [f"{a}[2:]", f"{a}[:-2]", f"{a}[1:-1]", f"{self.name()}[1:-1]"]
        factors = "", "", "0.3 * ", "-", "c * ", f"{self.name()}[2:] * "
        return f"np.sin({' + '.join(self.pick(*factors) + part for part in parts)})"

    def term(self):
        a, b = self.name(), self.name()
        at = self.pick("i - 1", "i - 1", "i", "i - 2", "i + 1", "0", "-1", "n - 1 - i")
        span = self.pick(":i", ":i", ": i + 1", "i:", "i + 1 :", "i - 1 :: -1", "1:i")
        return self.pick(
            f"np.sin(np.sum({a}[{at}] * {b}[i]))",
            f"np.sin(np.sum({a}[{span}] * {b}[{span}]) / n)",
            f"np.sin(sum(np.sum({a}[j] * {b}[i - j]) for j in range(i + {self.pick(0, 1)})) / n)",
            f"np.mean(np.sin({a} * {b}[i]))",
        )

    def statement(self):
        a, b = self.random.sample(["u", "v", "w"], 2)
        each = f"for i in {self.pick(*['range(1, n - 1)'] * 3, 'range(n - 2, 0, -1)')}:"
        fresh = self.pick(f"{b}.copy()", "np.zeros_like(x)", "np.full(x.shape, c)", self.array())
        return self.pick(
            [f"{a} = {self.array()}"],
            [f"{a}, {b} = {self.array()}, {a}"],
            [f"{a}, {b} = {b}, {a}"],
            [f"{a} = {fresh}", f"{a}[1:-1] {self.pick('=', '+=')} {self.stencil()}"],
            [f"{a} = {fresh}", f"{a}[:] = {self.array()}", f"{a}[t] *= c"],
            [f"{a}[1:-1] = {self.stencil()}"],
            [f"{a} += 0.1 * {self.array()}"],
            [f"{a} = {b}[::-1]"],
            ["if t % 3 == 1:", f"    {a} = {self.pick(b, self.array())}"],
            [f"record[t] = {a}[t]"],
            [f"{a} = {fresh}", each, f"    {a}[i] = {self.term()}"],
            [each, f"    {a}[i] = {self.term()}"],
            [each, f"    total += {self.term()} / n"],
            [
                each,
                f"    part = {self.array()}",
                "    part[i] *= c",
                "    total += part.mean() / n",
            ],
            [f"total += {self.pick('min', 'max')}({self.term()} for i in range(2, n - 1))"],
            [each, f"    d = {self.term()}", "    if d < c:", "        c = d"],
        )


def generate(seed):
    steps = _Steps(seed)
    pick = steps.pick
    body = [line for _ in range(pick(1, 2, 3, 4)) for line in steps.statement()]
    head = pick(
        ["for t in range(n % 19):"],
        ["for t in range(n % 19):"],
        ["for t in range(20):", "    if t == n % 19:", "        break"],
        ["while t < n % 19:", "    t += 1"],
    )
    lines = [
        "n, t, c, total = len(x), 0, np.sum(x[1] * y[2]), 0.0",
        "u, v, record = x * 0.5, y + 0.25, np.zeros_like(x)",
        f"w = {pick('np.ones_like(x)', 'np.ones_like(x)', 'u')}",
        *pick([], steps.statement()),
        *head,
        *(f"    {line}" for line in body),
        *pick([], steps.statement()),
        "return total + c + np.sum(u * v) + np.sum(np.sin(w) + record**2)",
    ]
    shape = pick(("n",), ("n",), ("n", "2"))
    parameters = tuple(Parameter(x, shape, "float64", pick("C", "C", "F"), False) for x in "xy")
    calls = {"n": pick(67, 71)}, {"n": pick(19, 20, 25)}
    return Program("\n    ".join(["def f(x, y):", *lines]), parameters, calls, seed, True, "tapes")


def _by_jacobian(function):
    """As `reverse_mode`, but forward: there are more outputs than inputs."""

    def repeated(x, y):
        return np.full(2 * x.size, function(x, y))

    def with_gradients(x, y):
        by_x, by_y = anfir.jacobian(repeated, (0, 1))(x, y)
        return function(x, y), (by_x[0], by_y[0])

    return with_gradients


_GRADIENTS = {
    "reverse": lambda function: reverse_mode(function, 2),
    "sparing": lambda function: anfir.value_and_grad(function, (0, 1), memory=1),
    "jacobian": _by_jacobian,
}


class TapeTrial(ArrayTrial):
    @staticmethod
    def ways_for(program):
        return ["native reverse", "native sparing" if program.seed % 3 else "native jacobian"]

    def _run(self, way):
        backend, mode = way.split()
        function = _GRADIENTS[mode](self._module.f)
        compiled = anfir.compile(function, backend=backend, strict=True, plugins=self._plugins)
        for call, reference in enumerate(self._references):
            self._begin(way, call)
            if (slope := self._slope(reference)).is_reliable:
                self._verdict.slopes += 1
                slope.check_reverse(compiled)
