"""The `anfir` command."""

import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import llvmlite.binding as llvm
import networkx
import numpy as np
import pytest
from checks import ROOT, calls_of, run_python
from click.testing import CliRunner

import anfir
from anfir import ir, ops
from anfir.cli import main

FILES = {
    "cli_model.py": """\
import anfir
import numpy as np

def wave(x):
    return np.sin(x * 1).sum()

def same(x):
    return x

def pair(a, b):
    return a, b

def pick(x, i):
    return x[i]

def refused(x):
    return eval("x")

class Box:
    compiled = anfir.compile(wave)
""",
    "cli_plugin.py": """\
import anfir
from anfir import ir, ops

def to_cos(graph):
    "Turn sines into cosines."
    for node in ir.statements(graph):
        if node.is_apply(ops.sin):
            node.set_input(0, ir.ValueNode(ops.cos))
    return True

@anfir.hookimpl
def anfir_pipeline(pipeline):
    pipeline.insert(anfir.passes.Pass(to_cos), after="inline")
""",
    "cli_broken.py": "def f(:\n",
    "cli_exits.py": "raise SystemExit(3)\n",
    "a.ir": "subgraph @f(%x: f64) {\n  %0 = multiply(%x, 1)\n  %1 = sin(%0)\n  Return(%1)\n}\n",
    "bad.ir": "subgraph @f(%x: f64) {\n  %0 = sine(%x)\n",
    "cycle.ir": "subgraph @f(%x: f64) {\n  %0 = sin(%0)\n  : f64\n  Return(%0)\n}\n",
    "untyped.ir": "subgraph @f(%x) {\n  Return(%x)\n}\n",
    "empty.npy": "",
    "text.npy": "1 2 3",
}
WAVE = "cli_model.py:wave f64[300]"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    for name in FILES:
        sys.modules.pop(name.removesuffix(".py"), None)


def anfir_says(line, status=0):
    """Its standard output on success, and otherwise all that it wrote."""
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    assert "Traceback" not in result.output and "\x1b" not in result.output
    return result.output if status else result.stdout


def read(line):
    graph = ir.parse_ir(anfir_says(line))
    ir.verify(graph)
    return graph


def test_as_a_module():
    assert run_python("-m", "anfir", "--version") == f"anfir, version {anfir.__version__}\n"


@pytest.mark.parametrize("command", ["", *main.commands])
def test_help(command):
    assert anfir_says(f"{command} --help").startswith("Usage:")


# dump


def test_dump_stages():
    assert calls_of(ops.fused, read(f"dump {WAVE}"))
    assert calls_of(ops.multiply, read(f"dump {WAVE} --after inline"))
    assert not calls_of(ops.multiply, read(f"dump {WAVE} --after simplify"))
    assert calls_of(ops.cos, read(f"dump {WAVE} --grad --after inline.2"))
    assert not read("dump cli_model.py:wave --after parse").flags.get("typed")
    assert read("dump cli_model.py:wave --grad --after parse").order


def test_dump_of_an_early_stage_survives_a_later_error():
    assert "eval" in anfir_says("dump cli_model.py:refused 1 --after resolve")


def test_dump_to_a_file():
    assert anfir_says(f"dump {WAVE} -o out.ir") == ""
    assert Path("out.ir").read_text(encoding="utf-8") == anfir_says(f"dump {WAVE}")


@pytest.mark.parametrize("form, suffix", [("text", "ir"), ("dot", "dot"), ("json", "json")])
def test_dump_all(form, suffix):
    whole = anfir_says(f"dump {WAVE} --grad --after all --format {form}")
    anfir_says(f"dump {WAVE} --grad --after all --format {form} -o stages")
    files = sorted(Path("stages").iterdir())
    assert [files[0].name, files[12].name] == [f"000_parse.{suffix}", f"012_inline.2.{suffix}"]
    assert all(file.read_text(encoding="utf-8") in whole for file in files)
    if form == "json":
        assert list(json.loads(whole)) == [file.stem[4:] for file in files]


def test_dump_json():
    data = json.loads(anfir_says(f"dump {WAVE} --after simplify --format json"))
    graph = networkx.node_link_graph(data, edges="edges")
    path = [graph.nodes[name] for name in networkx.topological_sort(graph)]
    assert [node["op"] for node in path] == ["parameter", "Load", "sin", "reduce_sum", "MakeTuple"]
    assert (path[2]["type"], path[2]["line"]) == ("f64[n0]", 5)


def test_dump_dot():
    text = anfir_says(f"dump {WAVE} --format dot")
    assert text.startswith("digraph anfir {") and text.count("subgraph cluster_") == 2
    assert '"@0_wave.0:%para1_x" -> "@0_wave.0:%0";' in text


def test_dump_llvm():
    module = llvm.parse_assembly(anfir_says(f"dump {WAVE} --format llvm"))
    module.verify()
    assert any(not function.is_declaration for function in module.functions)


def test_dump_html():
    anfir_says(f"dump {WAVE} --grad --format html -o page.html")
    page = Path("page.html").read_text(encoding="utf-8")
    assert page.lower().startswith("<!doctype html") and "plan_buffers" in page


def test_colour_on_a_terminal():
    ours, theirs = pty.openpty()
    variables = {"PYTHONPATH": str(ROOT), "TERM": "xterm"}
    subprocess.run(
        [sys.executable, "-m", "anfir", "opt", "a.ir"], stdout=theirs, env=variables, check=True
    )
    shown = os.read(ours, 1000)
    os.close(ours)
    os.close(theirs)
    assert b"\x1b[" in shown


# opt and diff


def test_opt_runs_passes_after_those_that_they_need():
    assert calls_of(ops.multiply, read("opt a.ir"))
    graph = read("opt a.ir --passes simplify,fuse")
    assert graph.flags["monads"] and not calls_of(ops.multiply, graph)
    assert calls_of(ops.cos, read("opt a.ir --plugin cli_plugin --passes to_cos"))


def test_opt_continues_from_a_dump():
    anfir_says(f"dump {WAVE} --grad --after simplify -o early.ir")
    anfir_says(f"dump {WAVE} --grad -o late.ir")
    anfir_says("opt early.ir --passes fuse,plan_buffers -o resumed.ir")
    assert anfir_says("diff late.ir resumed.ir") == "structurally equal\n"


def test_diff():
    Path("b.ir").write_bytes(b"\xef\xbb\xbf\r\n" + FILES["a.ir"].replace("%x", "%y").encode())
    assert anfir_says("diff a.ir b.ir") == "structurally equal\n"
    Path("b.ir").write_text("\n" + FILES["a.ir"].replace("%x, 1", "%x, 2"))
    path = "<root>.output.inputs[1].inputs[1].inputs[2].value"
    lines = anfir_says("diff a.ir b.ir", 1).splitlines()
    assert lines[::2] == [f"a.ir:2: {path} is 1.0", f"b.ir:3: {path} is 2.0"]


# run


@pytest.mark.parametrize("backend", ["native", "numpy"])
def test_run(backend):
    np.save("x.npy", np.zeros(2))
    assert anfir_says(f"run cli_model.py:wave x.npy --backend {backend}") == "0.0\n"
    assert anfir_says(f"run cli_model.py:wave x.npy --grad --backend {backend}") == "[1. 1.]\n"


@pytest.mark.parametrize(
    "target", ["cli_model:wave", "./cli_model.py:wave", "cli_model:Box.compiled"]
)
@pytest.mark.parametrize("plugin", ["cli_plugin", "cli_plugin.py"])
def test_targets_and_plugins(target, plugin):
    assert anfir_says(f"run {target} 0.0 --plugin {plugin} --backend numpy") == "1.0\n"


@pytest.mark.parametrize(
    "argument, shown",
    [
        *((text, text) for text in ["-3", "-0.5", "-1e-20", "True", "None", "inf", "-inf", "nan"]),
        ("'a'", "a"),
        ("(1,2.5)", "(1, 2.5)"),
        ("f32[0]", "[]"),
    ],
)
def test_arguments(argument, shown):
    assert anfir_says(f"run cli_model.py:same {argument} --backend numpy") == f"{shown}\n"


def test_array_types_give_repeatable_and_distinct_numbers():
    line = "run cli_model.py:pair f64 f64 --backend numpy"
    a, b = map(float, anfir_says(line).strip("()\n").split(","))
    assert a != b and 0.5 <= a < 1.5 and anfir_says(line) == anfir_says(line)
    assert str(read("dump cli_model.py:same u8[3,4]").parameters[0].type) == "&u8[3,4]"


def test_what_the_function_raises_is_shown_with_its_line():
    message = anfir_says("run cli_model.py:pick f64[3] 7", 1)
    assert "IndexError: index 7 is out of bounds" in message and "return x[i]" in message
    assert str(ROOT / "anfir") not in message


# explain, passes and ops


def test_explain():
    text = anfir_says(f"explain {WAVE} --grad")
    assert "cli_model.py:5: return np.sin(x * 1).sum()\n    " in text and "gradient: fused" in text
    name, _, unit, nodes, changed = next(x for x in text.splitlines() if x[:5] == "parse").split()
    assert (unit, changed) == ("ms", "yes") and int(nodes) > 0


def test_passes():
    lines = anfir_says("passes --plugin cli_plugin").splitlines()
    names = [line.split()[0] for line in lines]
    assert names[1:4] == ["parse", "resolve", "specialize"]
    assert names[6:8] == ["inline", "to_cos"]
    assert lines[7].endswith("Turn sines into cosines.")


def test_ops():
    rows = {line.split()[0]: " ".join(line.split()[1:]) for line in anfir_says("ops").splitlines()}
    assert rows["numpy.sin"] == "yes native, fused"
    assert rows["numpy.outer"] == "from its parts native"
    assert rows["numpy.fft.fft"] == "from its parts may call NumPy (fft)"


# Failures


@pytest.mark.parametrize(
    "line, message",
    [
        *(
            (f"{command} cli_model.py:refused 1", "cli_model.py:17")
            for command in ("dump", "run", "explain")
        ),
        ("run cli_model.py:same 1 --grad", "float"),
        ("dump builtins:len 1", "compile a function"),
        ("opt bad.ir", "bad.ir:2:8: unknown primitive `sine`"),
        ("diff a.ir bad.ir", "bad.ir:2:8"),
        ("opt cycle.ir", "before it is computed"),
        ("opt a.ir --passes specialize", "needs the Python function"),
        ("opt untyped.ir --passes simplify", "dump the IR after `specialize`"),
    ],
)
def test_status_1(line, message):
    assert message in anfir_says(line, 1)


@pytest.mark.parametrize(
    "line, message",
    [
        ("frobnicate", "No such command"),
        ("dump", "Missing argument"),
        ("dump cli_model.py", "expected file.py:function"),
        ("dump nowhere.py:f", "there is no file nowhere.py"),
        ("dump nowhere:f", "No module named 'nowhere'"),
        ("dump cli_model.py:np", "has no function `np`"),
        ("dump cli_broken.py:f", "SyntaxError"),
        ("dump cli_exits.py:f", "SystemExit"),
        ("dump cli_model.py:wave", "missing a required argument: 'x'"),
        (f"run {WAVE} 2", "too many positional arguments"),
        (f"dump {WAVE} --after inlin", "the stages are parse, resolve"),
        (f"dump {WAVE} --aftr inline", "No such option"),
        (f"dump {WAVE} --format pdf", "'pdf' is not one of"),
        (f"dump {WAVE} --format llvm --after parse", "takes no --after"),
        (f"dump {WAVE} -o nowhere/out.ir", "No such file or directory"),
        (f"dump {WAVE} -o .", "Is a directory"),
        (f"dump {WAVE} --after all -o a.ir", "File exists"),
        (f"run {WAVE} --backend gpu", "not 'gpu'"),
        (f"run {WAVE} --plugin nowhere", "No module named"),
        *(
            (f"run cli_model.py:same {argument}", "cannot read")
            for argument in (
                *("hello", "f64[", "f64[n]", "f64[-1]", "f64[99999,99999]", "f99[3]", "print(1)"),
                *("nowhere.npy", "empty.npy", "text.npy", "{[]:1}", "-x", f"f64[0,{'9' * 30}]"),
            )
        ),
        ("opt nowhere.ir", "does not exist"),
        ("opt a.ir --passes nope", "there is no pass `nope`"),
        ("diff a.ir", "Missing argument"),
        ("passes extra", "unexpected extra argument"),
    ],
)
def test_wrong_use(line, message):
    assert message in anfir_says(line, 2)


def test_pickles_are_not_loaded():
    np.save("objects.npy", np.array([{}]), allow_pickle=True)
    assert "cannot read" in anfir_says("run cli_model.py:same objects.npy", 2)


def test_a_file_that_is_not_utf8():
    Path("b.ir").write_text(FILES["a.ir"], encoding="utf-16")
    assert "b.ir: this is not UTF-8 text" in anfir_says("opt b.ir", 1)


def test_text_that_does_not_verify_is_refused():
    Path("b.ir").write_text(FILES["a.ir"].replace("multiply(%x, 1)", "add(1.0, 2.0, 'a')\n: f64"))
    assert "b.ir" in anfir_says("opt b.ir --passes simplify", 1)


PLANTED = """\
import anfir
from anfir import ir, ops
from anfir.passes import Pass, rewrite

@rewrite(ops.multiply(ir.Var("x"), ir.CondVar(ir.is_constant, "k")), once=True)
def commute(x, k):
    return ops.multiply(x, 3.0 if k.value == 4 else k)

class Halve(ir.Rewriter):
    def visit_cos(self, node):
        return ops.cos(*node.operands)

    def visit_exp(self, node):
        return ops.multiply(node, 0.5)

def halve(graph):
    Halve().visit_graph(graph)

def crash(graph):
    raise KeyError("lost")
"""
LONGER = """\
import numpy as np

def f(x):
    a = np.cos(x) * 2
    b = np.exp(a) * 4
    return (np.cos(b) * 5).sum()
"""


def plugin_that(hook, body):
    Path("cli_longer.py").write_text(LONGER)
    Path("cli_planted.py").write_text(f"{PLANTED}\n@anfir.hookimpl\ndef {hook}:\n    {body}\n")
    sys.modules.pop("cli_planted", None)
    return "cli_longer.py:f f64[20] --plugin cli_planted.py"


@pytest.mark.parametrize("grad", ["", "--grad"])
def test_bisect_finds_the_one_bad_rewrite(grad):
    call = plugin_that("anfir_rewrite_rules()", "return [commute]")
    said = anfir_says(f"bisect {call} {grad}", 1)
    assert "the pass `simplify` changes the result" in said
    assert "by `commute`: multiply(" in said and "cli_longer.py:5: b = " in said
    assert "same result" in anfir_says(f"bisect {call} {grad} --disable-pass simplify")


def test_bisect_finds_a_method_of_a_rewriter_or_else_a_pass():
    call = plugin_that("anfir_pipeline(pipeline)", "pipeline.insert(Pass(halve), after='inline')")
    assert "by `Halve.visit_exp`" in anfir_says(f"bisect {call}", 1)
    assert "same result" in anfir_says(f"bisect {call} --disable-pass halve")
    said = anfir_says(f"bisect {WAVE} --plugin cli_plugin", 1)
    assert "the pass `to_cos`" in said and "without any rewrite" in said


def test_a_failed_compilation_leaves_its_page_and_stages():
    call = plugin_that("anfir_pipeline(pipeline)", "pipeline.insert(Pass(crash), after='inline')")
    assert "`crash` raised" in anfir_says(f"dump {call} --format html -o page.html", 1)
    assert "KeyError" in Path("page.html").read_text(encoding="utf-8")
    anfir_says(f"dump {call} --after all -o stages", 1)
    assert max(Path("stages").iterdir()).name == "005_inline.ir"


def test_disable_pass():
    assert "fused(" not in anfir_says(f"dump {WAVE} --disable-pass fuse")
    assert "there is no pass `fuze`" in anfir_says(f"run {WAVE} --disable-pass fuze", 1)
    assert "needs a graph" in anfir_says(f"run {WAVE} --disable-pass lift_closures", 1)


def test_dumps_name_the_plugins_and_rules():
    call = plugin_that("anfir_rewrite_rules()", "return [commute]")
    assert "# Plugins: cli_planted" in anfir_says(f"dump {call}")
    assert "plugins: cli_planted" in anfir_says(f"explain {call}")
    brief = anfir_says(f"dump {call} --after simplify --brief").splitlines()
    assert brief[0] == "@f(x: &f64[n0])" and len(brief) == 10
    assert (
        brief[3].split() == "a: f64[n0] = multiply(%1, 2.0) # cli_longer.py:4, by commute".split()
    )


def test_run_ir_text():
    assert anfir_says("run a.ir 0.5") == f"{np.sin(0.5)}\n"
    anfir_says(f"dump {WAVE} --grad -o slope.ir")
    assert anfir_says("run slope.ir f64[300]") == anfir_says(f"run {WAVE} --grad")
    assert "must be &f64[n0]" in anfir_says("run slope.ir f32[3]", 1)
    assert "only a typed graph" in anfir_says("run untyped.ir 1", 1)


def test_diff_folders():
    for folder, more in [("a", ""), ("b", ""), ("c", "--plugin cli_plugin")]:
        anfir_says(f"dump {WAVE} --after all -o {folder} {more}")
    assert anfir_says("diff a b") == "structurally equal\n"
    said = anfir_says("diff a c", 1)
    assert "only c/006_to_cos.ir" in said and "a/006_lift_closures.ir:" in said
    assert "two folders" in anfir_says("diff a a.ir", 2)
