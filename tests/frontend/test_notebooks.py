"""Functions whose source is not where their code says: in notebooks, at prompts, and reloaded."""

import ast
import dis
import importlib.util
import os
import subprocess
import sys
import types

import pytest
from checks import ROOT, run_python, write_script

import anfir


def in_ipython(monkeypatch, cells):
    history = types.SimpleNamespace(input_hist_raw=cells)
    shell = types.SimpleNamespace(history_manager=history, transform_cell=str)
    monkeypatch.setitem(sys.modules, "IPython", types.SimpleNamespace(get_ipython=lambda: shell))


def test_a_function_that_was_defined_under_the_time_magic(monkeypatch):
    old, new = (f"def f(x):\n    return x**{power}\n" for power in (2, 3))
    cells = [f"%%time\n{old}", "y = 1", f"%%time\n{new}", "%time g = lambda x: 5 * x"]
    in_ipython(monkeypatch, cells)
    for text, name, slope in ((old, "f", 4), (new, "f", 12), ("g = lambda x: 5 * x", "g", 5)):
        exec(compile(text, "<timed exec>", "exec"), namespace := {})
        assert anfir.grad(namespace[name])(2.0) == slope


def test_functions_under_timeit_and_the_profilers(monkeypatch):
    cells = ["%timeit -n 1 -r1 use(lambda x: 2 * x)", "%%timeit -q k = 3\nuse(lambda x: k * x)"]
    in_ipython(monkeypatch, [*cells, "t = %prun -s time use(lambda x: 7 * x)"])
    slopes = []
    namespace = {"use": lambda f: slopes.append(anfir.grad(f)(1.0))}
    for parts in (["use(lambda x: 2 * x)"], ["k = 3", "use(lambda x: k * x)"]):
        module = ast.parse("def inner(): pass")
        module.body[0].body = [ast.parse(part).body[0] for part in parts]
        exec(compile(module, "<magic-timeit>", "exec"), namespace)
        namespace["inner"]()
    exec("use(lambda x: 7 * x)", namespace)
    assert slopes == [2, 3, 7]


def test_code_that_line_profiler_has_padded():
    def f(x):
        return x * x

    f.__code__ = f.__code__.replace(co_code=f.__code__.co_code + bytes([dis.opmap["NOP"], 0]) * 2)
    assert anfir.grad(f)(3.0) == 6


def test_a_function_that_line_profiler_has_wrapped():
    profile = pytest.importorskip("line_profiler").LineProfiler()
    cube = profile(lambda x: x**3)
    assert (anfir.grad(cube)(2.0), anfir.grad(lambda x: x * cube(x))(2.0)) == (12, 32)


def test_a_function_that_autoreload_has_patched(monkeypatch, load):
    in_ipython(monkeypatch, [])
    model = load("""
        import anfir

        def f(x):  # the patch has no comment, and other columns
            scale = (lambda: 2, lambda: 3)[1]
            return [x*k*scale() for k in {8,0,16}], anfir.callback(lambda y: y+1, x, like=x)

        def g(x):
            async def h(): pass
    """)
    with open(model.__file__) as file:
        for function in ast.parse(file.read()).body[1:]:
            exec(compile(ast.unparse(function), model.__file__, "exec"), vars(model))
    assert anfir.compile(model.f)(1.0) == model.f(1.0)
    with pytest.raises(anfir.CompileError, match=r"model.py:8, in g\n +async def h"):
        anfir.compile(model.g)(1.0)


AUTORELOAD = """
    import os, pathlib, sys
    from IPython.core.interactiveshell import InteractiveShell

    shell, path = InteractiveShell.instance(), pathlib.Path(sys.argv[1], "edited.py")
    sys.path.insert(0, sys.argv[1])
    text = '''
    class Model:
        def __init__(self, w):
            self.w = w
        def __call__(self, x):
            return self.w*helper(x)
    def helper(x):
        return x**2
    '''
    def run(cell):
        shell.run_cell(cell, store_history=True).raise_error()
    path.write_text(text)
    run("%load_ext autoreload\\n%autoreload 2")
    run("import anfir, edited; m = edited.Model(2.0); slope = anfir.grad(lambda x: m(x))")
    added = "def added(x):\\n    return x*10\\n"
    edits = [("", ""), ("**2", "**3"), ("w*", "w*5*"), ("\\nclass", "\\n# moved\\nclass")]
    for time, edit in enumerate([*edits, ("x**3\\n", "added(x)\\n" + added)]):
        path.write_text(text := text.replace(*edit))
        os.utime(path, (2e9 + time, 2e9 + time))
        run("print(slope(1.0), anfir.grad(lambda x: m(x) + 0)(1.0))")
    run("%timeit -q -n1 -r1 print(anfir.grad(lambda x: x * x)(4.0))")
    shell.run_cell("def f(x):\\n    async def h(): pass\\nanfir.compile(f)(1.0)")
"""


@pytest.mark.skipif(not importlib.util.find_spec("IPython"), reason="IPython is not installed")
def test_a_session_of_ipython(tmp_path):
    shown = run_python(write_script(tmp_path, AUTORELOAD), tmp_path, IPYTHONDIR=str(tmp_path))
    *slopes, timed, cause, _, _, _ = shown.splitlines()
    assert slopes == [f"{x} {x}" for x in (4.0, 6.0, 30.0, 30.0, 100.0)]
    assert timed == "8.0"
    assert cause.startswith("anfir.CompileError: ")


TYPED = """\
import anfir, dataclasses
@dataclasses.dataclass
class Doubled:
    x: float
    def __init__(self, x): self.x = 2 * x

def refused(x):
    async def h(): pass

print(anfir.grad(lambda x: Doubled(x).x * x)(3.0))
try: anfir.compile(refused)(1.0)
except anfir.CompileError as error: print(error)

"""


def test_the_argument_of_python_c():
    lines = run_python("-c", TYPED, "an argument").splitlines()
    assert [lines[0], lines[3]] == ["12.0", "    async def h(): pass"]


def test_the_plain_prompt():
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    command = [sys.executable, "-i"]
    done = subprocess.run(command, input=TYPED, env=environment, capture_output=True, text=True)
    lines = done.stdout.splitlines()
    if sys.version_info >= (3, 13):
        assert [lines[0], lines[3]] == ["12.0", "    async def h(): pass"]
    else:
        assert lines[-1].startswith("hint: the prompt keeps source only from Python 3.13")


def test_a_refusal_is_shown_without_frames():
    with pytest.raises(anfir.CompileError) as caught:
        anfir.compile(eval("lambda x: x"))(1.0)
    assert "\n".join(caught.value._render_traceback_()) == f"anfir.CompileError: {caught.value}"
