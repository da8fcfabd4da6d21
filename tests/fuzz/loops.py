"""Nests of loops over elements, aimed at lanes, waves and threads.

They use only arithmetic that is exact or rounds in one way, so results must match to the last bit.
"""

import contextlib
import random
from unittest import mock

import numpy as np
from conformance.compare import Mismatch, assert_same
from eagerness import eager_loops

import anfir
from anfir.passes.autodiff import reverse
from fuzz.program import Parameter, Program
from fuzz.reference import outcome
from fuzz.trial import Trial

_START = [
    "n, m = A.shape",
    "u, w, T = x * 0.5, np.zeros(n), A + 1.0",
    "S, found = np.zeros((n, m)), []",
    "L = [np.array([x[i], y[i]]) for i in range(n)]",
    "z, Z = x + 1j * y, P + 0.5j",
    "total, state, count, pair = 0.0, 0.25, 0, np.zeros(2)",
]
_EVERYTHING = "total, state, count, pair, u, w, T, S, found, L, z, Z"
_ONE_NUMBER = "total + state + pair[0] * pair[1] + np.sum(u * w) + np.sum(T * S) + np.sum(T)"
_ONE_NUMBER += " + np.sum(np.array(L) * P) + np.sum(z.real * z.imag) + np.sum(Z.real * Z.imag)"


class _Nest:
    def __init__(self, seed, is_smooth):
        self.random, self.is_smooth = random.Random(seed), is_smooth
        self.counters = []  # each with the extent that it stays within
        self.numbers, self.made = [], 0
        # Few arrays to a nest are written, or else nearly every nest would have a dependence.
        own = ["u", "w", "T", "S", "L", "z"] + ["x", "y", "A"] * (not is_smooth)
        self.targets = self.random.sample(own, self.random.choice([1, 1, 2]))
        self.is_risky = not is_smooth and self.chance(0.4)
        self.is_stencil = self.chance(0.4)  # its indices all lie near its counters

    def chance(self, probability):
        return self.random.random() < probability

    def pick(self, *options):
        return self.random.choice(options)

    def index(self, extent):
        fitting = [name for name, limit in self.counters if limit == extent]
        if fitting and self.is_stencil:
            return fitting[0] + self.pick("", "", "", " - 1", " - 1", " + 1")
        if not fitting or self.chance(0.06):
            return self.pick("0", "-1", f"{extent} // 2")
        i = self.pick(*fitting)
        if self.chance(0.65):
            return i
        odd = [f"{i} - 1", f"{i} - 1", f"{i} - 2", f"({i} + 1) % {extent}", f"{extent} - 1 - {i}"]
        odd += [f"{i} // 2", f"-{i}", *[f"k[{i}]"] * (extent == "n")]
        return self.pick(*odd, *[f"{i} + 1", f"2 * {i}"] * self.is_risky)

    def element(self, name=None):
        name = name or self.pick(*"xyAuT", *self.targets * 2)
        if name == "z":
            return f"z.{self.pick('real', 'imag')}[{self.index('n')}]"
        if name.islower():
            return f"{name}[{self.index('n')}]"
        if name == "L":
            return f"L[{self.index('n')}][{self.pick(0, 1)}]"
        row, column = self.index("n"), self.index("m")
        return self.pick(
            *[f"{name}[{row}, {column}]"] * 4,
            f"{name}[{row}][{column}]",
            f"{name}.T[{column}, {row}]",
        )

    def number(self, depth=2):
        if not depth or self.chance(0.15):
            simple = [self.element(), self.element(), *self.numbers[-3:], "0.75"]
            return self.pick(*simple, *(f"0.01 * {name}" for name, _ in self.counters))
        a, b = self.number(depth - 1), self.number(depth - 1)
        forms = [f"({a} + {b})", f"({a} - 0.5 * {b})", f"({a} * {b}) / (1 + abs({a}))"]
        forms += [f"math.sqrt(1 + abs({a}))", f"min({a}, {b})", f"({a} if {self.test()} else {b})"]
        forms += [f"np.sum(np.array([{a}, {b}]) * P[{self.index('n')}])"]
        forms += [self.part(), f"({self.pick(*self.counters)[0]} / m)"]
        return self.pick(*forms, *[f"math.sqrt(2.4 + {a})"] * self.is_risky)

    def part(self):
        row, part = self.index("n"), self.pick("real", "imag")
        return self.pick(f"z[{row}].{part}", f"(Z[{row}] + 1j).{part}[1]", f"Z[{row}, 0].{part}")

    def test(self):
        i = self.pick(*self.counters)[0]
        return self.pick(
            f"{self.number(0)} > 0.3", f"{self.number(0)} < 0.1", f"{i} % 3 == 1", f"{i} > 0"
        )

    def name(self, stem):
        self.made += 1
        return f"{stem}{self.made}"

    def block(self, depth, most=3):
        known = list(self.numbers)
        lines = [x for _ in range(self.random.randint(1, most)) for x in self.statement(depth)]
        self.numbers = known
        return [f"    {line}" for line in lines]

    def loop(self, depth):
        extent = self.pick("n", "m") if len(self.counters) != 1 else self.pick("m", "m", "n")
        outer = [name for name, limit in self.counters if limit == extent]
        ranges = [extent, extent, f"1, {extent}", f"2, {extent} - 1", f"{extent} - 1, -1, -1"]
        ranges += [f"0, {extent}, 2", *outer, *(f"{name} + 1, {extent}" for name in outer)]
        self.counters.append((i := self.name("i"), extent))
        lines = [f"for {i} in range({self.pick(*ranges)}):", *self.block(depth - 1)]
        self.counters.pop()
        return lines

    def stencil(self):
        self.counters, lines = [("i", "n")], ["for i in range(1, n - 1):"]
        self.targets = [self.pick(*"uw", *"xy" * (not self.is_smooth))]
        if self.chance(0.7):
            self.counters.append(("j", "m"))
            self.targets = [self.pick(*"TS", *"A" * (not self.is_smooth))]
            lines.append(
                f"    for j in range({self.pick('1, m - 1', '1, m - 1', 'm - 2, 0, -1')}):"
            )
        is_table = len(self.counters) == 2 and self.chance(0.5)
        body = (self.cell() if is_table else self.write(0)) + [
            x[4:] for x in self.block(1, 2)
        ] * self.chance(0.5)
        body += [f"total += math.sqrt(2.4 + {self.element()})"] * (
            self.is_risky and self.chance(0.5)
        )
        return lines + ["    " * len(self.counters) + line for line in body]

    def cell(self):
        """It needs the row above and its neighbour, so only a wave can use lanes."""
        table, above = self.targets[0], self.pick("j - 1", "j", "j + 1")
        near = f"0.4 * {table}[i - 1, {above}] - 0.3 * {table}[i, j {self.pick(*'-+')} 1]"
        return [f"{table}[i, j] = {near} + {self.number(1)}"]

    def statement(self, depth):
        kinds = [self.write] * 4 + [self.local] * 2 + [self.carry] * 2 + [self.whole_row]
        kinds += [self.loop, self.loop, self.inner_sum, self.branch, self.iterate] * (depth > 0)
        return self.pick(*kinds, *[self.fail] * self.is_risky)(depth)

    def write(self, _):
        if "z" in self.targets and self.chance(0.6):
            name, value = self.pick(*"zZ"), f"complex({self.number(1)}, {self.number(1)})"
            return [f"{name}[{self.index('n')}] = {name}[{self.index('n')}].conjugate() + {value}"]
        return [
            f"{self.element(self.pick(*self.targets))} {self.pick('=', '=', '+=')} {self.number()}"
        ]

    def whole_row(self, _):
        row, other = (f"{self.pick(*'ATS')}[{self.index('n')}]" for _ in range(2))
        work = self.pick(
            f"{row} * {self.number(0)} - {other}",
            f"np.where({row} > 0.2, np.sqrt(1 + abs({other})), {row})",
            f"np.roll({row}, 1) + 0.5 * {other}[::-1]",
        )
        if tables := [name for name in self.targets if name in "ATS"]:
            return [f"{self.pick(*tables)}[{self.index('n')}] {self.pick('=', '+=')} {work}"]
        self.numbers.append(name := self.name("v"))
        return [f"{name} = ({work})[{self.index('m')}]"]

    def local(self, _):
        lines = [f"{(name := self.name('v'))} = {self.number()}"]
        if self.chance(0.2):
            room, place = self.name("b"), f"{self.pick(*self.counters)[0]} % 3"
            lines += [
                f"{room} = np.ones(3)",
                f"{room}[{place}] += {name}",
                f"{name} = {room}[1] - {room}[2]",
            ]
        self.numbers.append(name)
        return lines

    def carry(self, _):
        term = self.number()
        self.numbers += ["state"] * self.chance(0.6)
        forms = [f"total += {term}", f"total += {term}", f"state = 0.5 * state + {term}"]
        forms += [
            f"state = max(state, {term})",
            f"pair = 0.5 * pair + P[{self.index('n')}] * {term}",
        ]
        return [self.pick(*forms, f"count += int({self.test()})", f"found.append({term})")]

    def inner_sum(self, depth):
        name, extent = self.name("v"), self.pick("n", "m")
        self.counters.append((i := self.name("i"), extent))
        lines = [f"{name} = 0.0", f"for {i} in range({extent}):", f"    {name} += {self.number()}"]
        lines += [f"    if {name} > 3:", "        break"] * self.chance(0.3)
        self.counters.pop()
        self.numbers.append(name)
        return lines

    def branch(self, depth):
        lines = [f"if {self.test()}:", *self.block(depth - 1, 2)]
        return lines + (["else:", *self.block(depth - 1, 2)] if self.chance(0.4) else [])

    def iterate(self, _):
        name = self.name("v")
        lines = [f"{name} = {self.number(1)}", f"while 0.2 < abs({name}) < 1e6:"]
        self.numbers.append(name)
        return [*lines, f"    {name} = {name} * 0.6 if {name} > 0 else -0.3 * {name}"]

    def fail(self, _):
        return [f"if {self.element('y')} > 2.2:", "    raise KeyError(3)"]


def generate(seed):
    pick = random.Random(-seed).choice
    is_smooth = seed % 4 == 0 or seed % 8 == 1
    nest = _Nest(seed, is_smooth)
    lines = [
        *_START,
        *(nest.stencil() if nest.is_stencil else nest.loop(pick([1, 2, 2]))),
        f"return {_ONE_NUMBER if is_smooth else _EVERYTHING}",
    ]
    source = "\n    ".join(["def f(x, y, A, P, k):", *lines])
    layouts = ["C", "C", "C", "strided", "reversed"]
    parameters = (
        Parameter("x", ("n",), "float64", pick(layouts), False),
        Parameter("y", ("n",), "float64", pick(layouts + ["x"] * (not is_smooth)), False),
        Parameter("A", ("n", "m"), "float64", pick([*layouts, "F"]), False),
        Parameter("P", ("n", "2"), "float64", pick(["C", "F"]), False),
        Parameter("k", ("n",), "int64", "C", False),
    )
    calls = {"n": pick([66, 130]), "m": 67}, {"n": pick([10, 33, 64]), "m": pick([3, 16, 21])}
    return Program(source, parameters, calls, seed, is_smooth, "loops")


class LoopTrial(Trial):
    @staticmethod
    def ways_for(program):
        return ["native reverse" if program.is_smooth else "native"]

    def _run(self, way):
        function = expected = self._module.f
        seed = self._program.seed
        if is_reverse := "reverse" in way:  # beside a run that stages and replays no loop
            function = anfir.value_and_grad(function, (0, 1, 2, 3))
            expected = anfir.compile(function, backend="numpy")
        compiled = anfir.compile(function, strict=True, plugins=self._plugins)
        for call, sizes in enumerate(self._program.calls):
            self._begin(way, call)
            sizes = {"n": min(sizes["n"], 17), "m": min(sizes["m"], 18)} if is_reverse else sizes
            with eager_loops(seed % 3 > 0) if seed % 5 else contextlib.nullcontext():
                found = outcome(compiled, self._program, sizes)
            with mock.patch.object(reverse, "replayed_loops", return_value={}):
                wanted = outcome(expected, self._program, sizes)
            if found.keys() != wanted.keys():
                raise Mismatch(
                    f"exception: {found.get('exception')}, not {wanted.get('exception')}"
                )
            for where, value in wanted.items():
                if not is_reverse:
                    assert_same(found[where], value, 0, where)
                elif isinstance(value, np.ndarray | float) and np.all(np.abs(value) < 1e100):
                    scale = np.max(np.abs(value), initial=1.0)
                    assert_same(found[where] / scale + 2, value / scale + 2, 5e-10, where)
