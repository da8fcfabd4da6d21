"""The commands. Exit status: 0; 1 for a compile error or a difference; 2 for wrong use."""

import contextlib
import functools
import inspect
import json
import re
import traceback
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np

import anfir
from anfir import ir
from anfir.api.explain import explain as explanation
from anfir.api.functions import CompiledFunction, Options, compiled_for
from anfir.api.plugins import Plugins
from anfir.backends.native.compiler import llvm_text
from anfir.cache import disk
from anfir.cli import arguments, output
from anfir.cli.bisection import Bisection
from anfir.cli.catalogue import catalogue, markdown
from anfir.cli.page import Page
from anfir.compiling import compiling
from anfir.ir.export import dump_dot, dump_json
from anfir.ir.structural import describe_side, follow
from anfir.passes import Repeat
from anfir.passes.manager import Observer
from anfir.passes.observers import AfterOnly, Statistics, stage_file
from anfir.passes.pipeline import select_passes
from anfir.passes.specialize import Request, SizeHistory

_FORMATS = "text", "dot", "json", "html", "llvm"
_NEEDS_NO_ARGUMENTS = ("parse", "resolve")
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
Command = Callable[..., None]


class _Group(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (anfir.CompileError, ir.ParseError, ir.VerifyError) as error:
            raise click.ClickException(str(error)) from None
        except BrokenPipeError:
            raise  # click ends quietly
        except OSError as error:
            raise click.UsageError(f"{error.filename}: {error.strerror}") from None


@click.group(cls=_Group)
@click.version_option(anfir.__version__)
def main() -> None:
    """Compile Python and NumPy, and look at what the compiler does.

    TARGET is file.py:function or module:function. An ARG is a Python literal, an array type such
    as 'f64[3,4]', or a .npy file.
    """


_plugins = click.option(
    "--plugin",
    "plugins",
    type=arguments.Plugin(),
    multiple=True,
    help="A module or file with hooks.",
)
_output = click.option(
    "-o", "--output", "path", type=click.Path(path_type=Path), help="Write here."
)


def _compiling(command: Command) -> Command:
    """Adds `--plugin`, and `--disable-pass`, which reaches the command as more plugins."""

    @functools.wraps(command)
    def with_disabled(plugins: tuple[object, ...], disabled: tuple[str, ...], **rest: Any) -> None:
        command(plugins=(*plugins, *map(arguments.Disabled, dict.fromkeys(disabled))), **rest)

    disabling = click.option(
        "--disable-pass", "disabled", metavar="NAME", multiple=True, help="Leave this pass out."
    )
    return _plugins(disabling(with_disabled))


def _calling(command: Command, takes_ir: bool = False) -> click.Command:
    """A command on a function and its arguments, of which negative numbers are no options."""
    command = _compiling(command)
    command = click.option("--grad", is_flag=True, help="The gradient by the first argument.")(
        command
    )
    command = click.argument("args", nargs=-1, type=arguments.Argument())(command)
    command = click.argument("target", type=arguments.Target(takes_ir))(command)
    return main.command(context_settings={"ignore_unknown_options": True})(command)


def _compiled(
    target: Any, grad: bool, plugins: Sequence[object], backend: str = "native"
) -> CompiledFunction:
    inherited = target.options.plugins if isinstance(target, CompiledFunction) else ()
    function = anfir.grad(target) if grad else target
    return compiled_for(backend, function, Options((*inherited, *plugins)))


def _names(function: CompiledFunction) -> list[str]:
    return Plugins(function.options.plugins).names


def _check_arity(target: Any, args: Sequence[Any]) -> None:
    try:
        signature = inspect.signature(target, follow_wrapped=isinstance(target, CompiledFunction))
        signature.bind(*args)
    except TypeError as error:
        raise click.UsageError(f"{error}; give one ARG for each of {signature}") from None
    except ValueError:
        return  # it is no Python function, which compiling will say


class _Enough(Exception):
    """The stage that was asked for is written, so later passes need not run."""


class _Stages(AfterOnly):
    def __init__(self, wanted: str | None, write: Callable[[ir.FuncGraph], str]) -> None:
        self.wanted, self._write = wanted, write
        self.texts: dict[str, str] = {}
        self.seen: list[str] = []

    def after(self, name: str, graph: ir.FuncGraph, changed: bool, seconds: float) -> None:
        self.seen.append(name)
        if self.wanted in (name, "all"):
            self.texts[name] = self._write(graph)
        if self.wanted == name:
            raise _Enough


@_calling
@click.option("--after", metavar="PASS|all", help="The stage to show. Default: the last.")
@click.option("--format", "form", type=click.Choice(_FORMATS), default="text")
@click.option("--brief", is_flag=True, help="One line for each node, with the source's names.")
@_output
def dump(
    target: Any,
    args: tuple[Any, ...],
    grad: bool,
    plugins: tuple[object, ...],
    after: str | None,
    form: str,
    brief: bool,
    path: Path | None,
) -> None:
    """Print the IR. `--after parse` needs no ARG."""
    if after not in _NEEDS_NO_ARGUMENTS:
        _check_arity(target, args)
    if form == "llvm" and after is not None:
        raise click.UsageError("--format llvm shows the last stage, and takes no --after")
    if brief and form != "text":
        raise click.UsageError("--brief is a form of text, and takes no --format")
    function = _compiled(target, grad, plugins)
    write, page = _writer(form, brief, _names(function)), Page(_names(function))
    stages = _Stages(after, write)
    try:
        observers: list[Observer] = [page, stages] if form == "html" else [stages]
        graph, _ = function.lower(args, (), SizeHistory(), observers)
    except _Enough:
        pass
    except (anfir.CompileError, anfir.InternalError) as error:
        if form == "html":  # the stages so far show what went wrong
            page.fail(error)
            output.write(page.html(), path)
        elif after == "all":
            _write_all(stages.texts, form, path)
        raise
    else:
        if after not in (None, "all"):
            raise click.UsageError(
                f"there is no stage `{after}`; the stages are {', '.join(stages.seen)}"
            )
    if form in ("html", "llvm"):
        output.write(page.html() if form == "html" else llvm_text(graph), path)
    elif after == "all":
        _write_all(stages.texts, form, path)
    else:
        output.write(stages.texts[after] if after else write(graph), path, form == "text")


def _writer(form: str, is_brief: bool, plugins: Sequence[str]) -> Callable[[ir.FuncGraph], str]:
    if form == "text":
        return ir.dump_brief if is_brief else functools.partial(ir.dump_ir, plugins=plugins)
    return {"dot": dump_dot, "json": dump_json}.get(form, lambda graph: "")


def _write_all(texts: dict[str, str], form: str, folder: Path | None) -> None:
    if folder is not None:
        folder.mkdir(parents=True, exist_ok=True)
        for number, (name, text) in enumerate(texts.items()):
            file = folder / stage_file(number, name)
            output.write(text, file if form == "text" else file.with_suffix(f".{form}"))
    elif form == "json":
        output.write(
            "{" + ",\n".join(f"{json.dumps(name)}: {text}" for name, text in texts.items()) + "}\n"
        )
    else:
        mark = "#" if form == "text" else "//"
        whole = "\n".join(
            f"{mark} ===== after {name} =====\n{text}" for name, text in texts.items()
        )
        output.write(whole, is_ir=form == "text")


def _read(path: Path, lines: dict[object, int] | None = None) -> ir.FuncGraph:
    try:
        return ir.parse_ir(path.read_text(encoding="utf-8-sig"), str(path), lines)
    except UnicodeDecodeError as error:
        raise click.ClickException(f"{path}: this is not UTF-8 text ({error})") from None


@main.command()
@click.argument("file", type=_FILE)
@click.option("--passes", "names", metavar="A,B", default="", help="Without any, only verify.")
@_compiling
@_output
def opt(file: Path, names: str, plugins: tuple[object, ...], path: Path | None) -> None:
    """Run passes on IR text, after any that they need."""
    hooks = Plugins(plugins)  # first, since they may define primitives that the text names
    pipeline, graph = hooks.pipeline(Request.for_listing()), _read(file)
    ir.verify(graph)
    try:
        chosen = select_passes(
            pipeline, [name.strip() for name in names.split(",") if name.strip()], graph
        )
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--passes") from None
    with compiling():
        chosen.run(graph, [hooks])
    output.write(ir.dump_ir(graph, plugins=hooks.names), path, is_ir=True)


@main.command()
@click.argument("left", type=click.Path(exists=True, path_type=Path))
@click.argument("right", type=click.Path(exists=True, path_type=Path))
@_plugins
def diff(left: Path, right: Path, plugins: tuple[object, ...]) -> None:
    """Show the first structural mismatch of two IR files, or of two folders of stages."""
    Plugins(plugins)
    if left.is_dir() != right.is_dir():
        raise click.UsageError("give two files, or two folders")
    report = _folder_mismatch(left, right) if left.is_dir() else _mismatch(left, right)
    output.write(report or "structurally equal\n")
    if report:
        raise click.exceptions.Exit(1)


def _mismatch(*files: Path) -> str:
    lines: dict[object, int] = {}
    graphs, report = [_read(file, lines) for file in files], ""
    paths = ir.first_mismatch(graphs[0], graphs[1])
    for file, graph, path in zip(files, graphs, paths or (), strict=False):
        along = (x for x in reversed(follow(graph, path)) if isinstance(x, ir.Node | ir.FuncGraph))
        line = next(lines[x] for x in along if x in lines)
        report += f"{file}:{line}: {describe_side(graph, path)}\n"
    return report


def _stage_files(folder: Path) -> dict[tuple[str, int], Path]:
    """By stage, since a plugin's pass shifts the numbers, and by which compilation it is of."""
    found: dict[tuple[str, int], Path] = {}
    for file in sorted(folder.glob("*.ir")):
        stage = re.sub("^[0-9]+_", "", file.stem)
        found[stage, sum(name == stage for name, _ in found)] = file
    if not found:
        raise click.UsageError(f"{folder} holds no .ir file")
    return found


def _folder_mismatch(left: Path, right: Path) -> str:
    lefts, rights = _stage_files(left), _stage_files(right)
    files = (lefts | rights).items()
    alone = "".join(f"only {x}\n" for key, x in files if key not in lefts or key not in rights)
    mismatches = (_mismatch(file, rights[key]) for key, file in lefts.items() if key in rights)
    return alone + next(filter(None, mismatches), "")


@contextlib.contextmanager
def _user_errors() -> Iterator[None]:
    """What the user's function raises is shown with the user's frames alone."""
    try:
        yield
    except (anfir.CompileError, anfir.InternalError, BrokenPipeError):
        raise
    except Exception as error:
        ours = str(Path(anfir.__file__).parent)
        frames = [
            f for f in traceback.extract_tb(error.__traceback__) if not f.filename.startswith(ours)
        ]
        frames = [frame for frame in frames if frame.filename != contextlib.__file__]
        lines = [f"{type(error).__name__}: {error}\n", *traceback.format_list(frames)]
        raise click.ClickException("the function raised " + "".join(lines).rstrip()) from None


@functools.partial(_calling, takes_ir=True)
@click.option("--backend", default="native", help="native, numpy, cuda or a plugin's.")
def run(
    target: Any, args: tuple[Any, ...], grad: bool, plugins: tuple[object, ...], backend: str
) -> None:
    """Compile, run, and print the result. TARGET may also be FILE.ir."""
    hooks, is_ir = Plugins(plugins), isinstance(target, Path)
    if is_ir and grad:
        raise click.UsageError("--grad needs a function; dump the IR with --grad, and run that")
    try:
        if is_ir or backend != "cuda":
            hooks.backend(backend)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--backend") from None
    if is_ir:
        function: Any = anfir.compile(_read(target), backend=backend, plugins=plugins)
    else:
        _check_arity(target, args)
        function = _compiled(target, grad, plugins, backend)
    with _user_errors():
        result = function(*args)
    with np.printoptions(legacy="1.25"):  # 2.0, rather than np.float64(2.0), inside tuples
        output.write(f"{result[0] if is_ir and len(result) == 1 else result}\n")


@_calling
@click.option("--rtol", type=click.FloatRange(min=0), help="Default: half of the dtype's digits.")
@click.option("--atol", type=click.FloatRange(min=0), help="Default: 1,000 times its epsilon.")
def bisect(
    target: Any,
    args: tuple[Any, ...],
    grad: bool,
    plugins: tuple[object, ...],
    rtol: float | None,
    atol: float | None,
) -> None:
    """Name the first pass, and in it the first rewrite, that changes the result."""
    _check_arity(target, args)
    bisection = Bisection(_compiled(target, grad, plugins, "numpy"), args, rtol, atol)
    if (finding := bisection.find()) is not None:
        output.write(f"{finding}\n")
        raise click.exceptions.Exit(1)
    output.write(f"all {bisection.checked} typed stages give the same result\n")


@_calling
def explain(target: Any, args: tuple[Any, ...], grad: bool, plugins: tuple[object, ...]) -> None:
    """Tell what became of each line, and what each pass took."""
    _check_arity(target, args)
    statistics, function = Statistics(), _compiled(target, grad, plugins)
    graph, _ = function.lower(args, (), SizeHistory(), [statistics])
    rows = (
        (name, f"{1000 * seconds:.1f} ms", str(nodes), "yes" * changed)
        for name, changed, seconds, nodes in statistics.rows
    )
    table = output.table(("pass", "time", "nodes", "changed"), rows)
    output.write(f"{explanation(graph, 'native', (), _names(function))}\n\n{table}")


@main.command()
@_compiling
def passes(plugins: tuple[object, ...]) -> None:
    """List the pipeline. Indented passes repeat while the one above them changes the graph."""
    rows = []
    for step in Plugins(plugins).pipeline(Request.for_listing()).steps:
        for position, member in enumerate(step.passes if isinstance(step, Repeat) else [step]):
            job = (inspect.getdoc(member.run) or "").partition("\n")[0]
            rows.append(("  " * bool(position) + member.name, job))
    output.write(output.table(("pass", "job"), rows))


@main.command("cache")
@click.option("--clear", is_flag=True, help="Delete all entries.")
def show_cache(clear: bool) -> None:
    """Show where the disk cache is, and how much it holds."""
    try:
        if clear:
            disk.clear()
        sizes = [size for _, size in disk.entries()]
    except OSError as error:
        raise click.ClickException(str(error)) from None
    used, limit = sum(sizes) / 2**20, disk.MAX_BYTES // 2**20
    output.write(f"{disk.folder()}: {len(sizes)} entries, {used:.1f} of {limit} MiB\n")


@main.command()
@click.option("--markdown", "as_page", is_flag=True, help="Write a page, grouped by module.")
@_plugins
def ops(as_page: bool, plugins: tuple[object, ...]) -> None:
    """List the supported functions, with their derivative and native status."""
    Plugins(plugins)
    headings = "function", "derivative", "native"
    output.write(markdown() if as_page else output.table(headings, catalogue()))
