"""A change to a class, its bases or a default after compiling is seen by the next call."""

import copy
import enum
import sys

import pytest
from conformance.compare import assert_same

import anfir

MODEL = """
    import abc, collections, dataclasses, enum

    class Root: pass
    class Other(Root):
        def size(self): return 100.0
    class Base(Root):
        rate = 1.0
        def size(self): return 1.0
    class Middle(Base): pass
    class Thing(Middle):
        def __init__(self): self.x = 2.0
        def size(self): return 2 * super().size()
    class Twin(Thing):
        def size(self): return -1.0
    class Shape(abc.ABC): pass
    class Side(enum.Enum):
        LEFT = 1

    @dataclasses.dataclass
    class Settings:
        step: float = 0.5
        terms: list = dataclasses.field(default_factory=lambda: [1.0])
        scale: float = dataclasses.field(default=3.0, kw_only=True)

    Point = collections.namedtuple("Point", "x y", defaults=[1.0])
    thing = Thing()

    def doubling(self, name, value): object.__setattr__(self, name, 2 * value)
    def seven(self, *args): return 7.0
    def never(self): return False
    def finish(self): self.step = 0.0
    def shifted(x, by=1.0, *, times=1.0): return (x + by) * times
"""
CHANGES = [
    ("thing.x = 3.0; return thing.x", "Root.__setattr__ = doubling"),
    ("return Thing().x", "Thing.__setattr__ = doubling"),
    ("return thing.x", "Base.__getattribute__ = seven"),
    ("return getattr(thing, 'y', 0.0)", "Base.__getattr__ = seven"),
    ("return thing.x", "Root.x = property(seven)"),
    ("thing.rate = 3.0; return thing.rate", "Middle.rate = property(seven, seven)"),
    ("return 1 if thing else 0", "Root.__bool__ = never"),
    ("return 1 if Side.LEFT else 0", "Side.__bool__ = never"),
    ("return Point(1.0, 2.0)[0]", "Point.__getitem__ = seven"),
    ("return callable(thing)", "Root.__call__ = seven"),
    ("return thing.size()", "Middle.size = seven"),
    ("return thing.size()", "del Thing.size"),
    ("return thing.size()", "Middle.__bases__ = (Other,)"),
    ("return isinstance(thing, Other)", "Middle.__bases__ = (Other,)"),
    ("return issubclass(Thing, Base)", "Middle.__bases__ = (Other,)"),
    ("return thing.size()", "thing.__class__ = Twin"),
    ("return isinstance(thing, Shape)", "Shape.register(Base)"),
    ("return isinstance(thing.x, (str, Shape))", "Shape.register(float)"),
    ("return issubclass(Other, int | Shape)", "Shape.register(Root)"),
    ("return type(thing).__name__", "Thing.__name__ = 'Renamed'"),
    ("return Settings().step", "Settings.__init__.__defaults__ = (9.0, [2.0])"),
    ("return Settings().terms[0]", "Settings.__init__.__defaults__ = (9.0, [2.0])"),
    ("return Settings().scale", "Settings.__init__.__kwdefaults__['scale'] = 9.0"),
    ("return Settings(1.0) == Settings(2.0)", "Settings.__eq__ = seven"),
    ("return Point(0.0).y", "Point.__new__.__defaults__ = (5.0, 6.0)"),
    ("return shifted(1.0)", "shifted.__defaults__ = (5.0,)"),
    ("return shifted(1.0)", "shifted.__kwdefaults__ = {'times': 5.0}"),
    ("return shifted(1.0)", "shifted.__code__ = seven.__code__"),
]
REFUSED = {
    "Root.__setattr__ = doubling": "assigning to `.x` of a Thing",
    "Thing.__setattr__ = doubling": "making a Thing",
    "Base.__getattribute__ = seven": "`Thing.x` is not supported",
    "Base.__getattr__ = seven": "`hasattr` of a Thing",
}


@pytest.mark.usefixtures("fallback")
@pytest.mark.parametrize(
    ("body", "change", "strict"),
    [(*x, True) for x in CHANGES] + [(*x, False) for x in CHANGES if x[1] in REFUSED],
)
def test_a_change_is_seen(jit, load, body, change, strict):
    model = load(f"{MODEL}\n    def f():\n        {body}")
    compiled = jit(model.f, strict=strict)
    before = compiled()
    assert_same(compiled(), model.f())
    exec(change, vars(model))
    assert model.f() != before
    if strict and change in REFUSED:
        with pytest.raises(anfir.CompileError, match=REFUSED[change]):
            compiled()
    else:
        assert_same(compiled(), model.f())


@pytest.mark.parametrize(
    "change",
    [
        "Settings.step = 9.0",
        "Settings.__dataclass_fields__['step'].default = 9.0",
        "Settings.__dataclass_fields__['terms'].default_factory = list",
        "Settings.__post_init__ = finish",
    ],
)
def test_what_the_generated_init_does_not_read_has_no_effect(jit, load, change):
    model = load(f"{MODEL}\n    def f():\n        return Settings().step, Settings().terms")
    exec(change, vars(model))
    assert jit(model.f)() == model.f() == (0.5, [1.0])


def test_the_native_entry_runs_no_python_while_nothing_changes(load):
    model = load(f"{MODEL}\n    def f():\n        return isinstance(thing, Shape) or thing.size()")
    compiled, called = anfir.compile(model.f), []
    compiled()
    sys.setprofile(lambda frame, event, _: event == "call" and called.append(frame.f_code.co_name))
    try:
        compiled()
    finally:
        sys.setprofile(None)
    assert called == []


def test_the_data_of_a_class_changes_without_a_compilation(jit, load):
    model = load(
        f"{MODEL}\n    def f():\n        return isinstance(thing, Shape) or thing.rate * thing.x"
    )
    compiled = jit(model.f)
    for rate in range(1100):  # past the number of versions that CPython gives one class
        model.Base.rate = float(rate)
        assert compiled() == 2.0 * rate
        copy.copy(model.thing)
    model.Shape.register(model.Other)
    assert compiled() == model.f()
    assert compiled.compilations == 1
    model.Root.x = property(model.seven)
    assert compiled() == model.f()


def test_initialiser_added_between_calls(backend):
    class Thing:
        pass

    def initialise(self):
        self.v = 1

    def f():
        return Thing()

    compiled = anfir.compile(f, backend=backend)
    compiled()
    Thing.__init__ = initialise
    assert vars(compiled()) == {"v": 1}


def test_property_added_between_calls(backend):
    class Thing:
        def __init__(self):
            self.v = 1

    def f(thing):
        return thing.v

    compiled, thing = anfir.compile(f, backend=backend), Thing()
    compiled(thing)
    Thing.v = property(lambda self: 2)
    assert compiled(thing) == 2


def test_attribute_of_an_enum_member_is_not_stale(backend):
    class Planet(enum.Enum):
        EARTH = 1

    def f():
        return Planet.EARTH.mass

    compiled, Planet.EARTH.mass = anfir.compile(f, backend=backend), 1.0
    compiled()
    Planet.EARTH.mass = 5.0
    assert compiled() == 5.0
