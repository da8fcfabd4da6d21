"""The HTML page, in headless Chromium, through real key presses and mouse actions."""

import os
import re
import runpy
import shutil

import pytest
from click.testing import CliRunner
from playwright.sync_api import expect, sync_playwright

import anfir
from anfir import ir
from anfir.api.functions import BACKENDS, Options
from anfir.cli import main
from anfir.cli.page import Page
from anfir.passes.observers import AfterOnly
from anfir.passes.specialize import SizeHistory

MARKUP = "</script><img src=x onerror=document.title='ran'><!-- /*DATA*/ /*SCRIPT*/"
MODEL = f"""\
import numpy as np

def softplus(z):
    return np.log(1 + np.exp(z))

def loss(x, steps):
    for _ in range(steps):
        x = softplus(x) - 0.5
    return np.sum(np.sin(x))

def diamond(x):
    a = np.sin(x); b = np.exp(a); c = np.tanh(b); return c * a

def effects(x, w, steps):
    scale = np.sqrt(w)
    for k in range(steps):
        x[k] = x[k] * scale
    print("a primal_attrs: b")
    print("{MARKUP}")
    y = (
        np.cos(w)
        + np.arctan(w)
    )
    return y

def broken(x):
    y = np.ones(2)
    for _ in range(int(x)):
        y = np.stack([y, y])
    return y

def unparsable(x):
    class Inner: pass
    yield x
"""
STEPS = "".join(f"    x = np.sin(x) * {k}.5 + x * x - {k}.25\n" for k in range(600))
LARGE = f"import numpy as np\ndef loss(x):\n{STEPS}    return np.tanh(x)\n"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    (folder / "shown.py").write_text(MODEL)
    (folder / "large.py").write_text(LARGE)
    return folder


def dumped(folder, target, *arguments):
    path = folder / f"{target.replace(':', '_')}.html"
    command = ["dump", str(folder / target), *arguments, "--format", "html", "-o", str(path)]
    result = CliRunner().invoke(main, command)
    assert result.exit_code == 0, result.output
    return path


@pytest.fixture(scope="module")
def gradient(folder):
    return dumped(folder, "shown.py:loss", "f64[50]", "3", "--grad")


@pytest.fixture(scope="module")
def diamond(folder):
    return dumped(folder, "shown.py:diamond", "f64")


@pytest.fixture(scope="module")
def effects(folder):
    return dumped(folder, "shown.py:effects", "f64[5]", "f64", "3")


@pytest.fixture(scope="module")
def tab():
    found = map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))
    program = next(filter(None, found), None)
    if program is None and not os.environ.get("CI"):
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--disable-component-update"]
        browser = playwright.chromium.launch(executable_path=program, args=flags)
        yield browser.new_page(viewport={"width": 1400, "height": 900})
        browser.close()


@pytest.fixture
def show(tab, folder):
    """Opens a file, or a `Page`. Script errors and requests for anything else fail the test."""
    problems = []
    listeners = {
        "pageerror": lambda error: problems.append(error),
        "request": lambda sent: sent.is_navigation_request() or problems.append(sent.url),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)

    def show(shown):
        if isinstance(shown, Page):
            (folder / "recorded.html").write_text(shown.html(), "utf-8")
            shown = folder / "recorded.html"
        tab.goto(shown.as_uri())
        return tab

    yield show
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert problems == []


def record(folder, name, page, *observers):
    function = BACKENDS["native"](runpy.run_path(str(folder / "shown.py"))[name], Options())
    try:
        function.lower((1.5,), (), SizeHistory(), [*observers, page])
    except anfir.CompileError as error:
        page.fail(error)
    return page


def rows(page, stage, selector="", text=None):
    return page.locator(f'[data-stage="{stage}"] .row{selector}', has_text=text)


def line(page, text):
    return page.locator("#source .row", has_text=text)


def click(row):
    """Near its start, since a row may be wider than its column."""
    row.click(position={"x": 30, "y": 9})


def lit(page, stage):
    return " ".join(rows(page, stage, ".derived:not(.removed)").all_text_contents())


def go_to(page, stage):
    page.locator("#passes").get_by_role("button", name=stage, exact=True).click()


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def drag(page, x, y, dx, dy):
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + dx, y + dy, steps=3)
    page.mouse.up()


def cursor(page):
    return page.locator(".current .row.cursor")


def box(page, text):
    return page.locator(".box").filter(has=page.locator("text", has_text=text))


def edges_into(page, text):
    """The kind of each edge, and the operator or name in the box that it leaves."""
    found = box(page, text).last.evaluate(
        """box => [...document.querySelectorAll(`.edge[data-to="${box.dataset.id}"]`)].map(edge => [
            edge.classList[1],
            document.querySelector(`.box[data-id="${edge.dataset.from}"] text`).textContent])"""
    )
    return sorted((kind, label.split()[:2][-1]) for kind, label in found)


def edges_through_boxes(page):
    return page.evaluate(
        """() => {
        const boxes = [...document.querySelectorAll(".box rect")].map(rect => rect.getBBox());
        const isInside = ({x, y}) => boxes.some(b =>
            x > b.x && x < b.x + b.width && y > b.y + 0.5 && y < b.y + b.height - 0.5);
        return [...document.querySelectorAll(".edge")].filter(edge => {
            for (let at = edge.getTotalLength(); at > 0; at -= 6)
                if (isInside(edge.getPointAtLength(at))) return true;
        }).length}"""
    )


# Following


def test_a_source_line_lights_its_nodes_in_every_stage(show, gradient):
    page = show(gradient)
    line(page, "np.sum(np.sin(x))").click()
    assert "'sin'" in lit(page, "parse")
    assert "sin(" in lit(page, "specialize")
    assert "cos(" in lit(page, "expand_j")
    assert "fused(" in lit(page, "fuse")
    assert "exp(" not in lit(page, "fuse")
    assert rows(page, "expand_j", ".derived.backward").count() > 0
    press(page, "Escape")
    expect(page.locator(".derived:is(.row, .box)")).to_have_count(0)

    line(page, "softplus(x) - 0.5").click()
    assert "exp(" not in lit(page, "specialize")
    assert "exp(" in lit(page, "inline")


def test_a_node_shows_its_chain_its_line_and_its_neighbours(show, gradient):
    page = show(gradient)
    click(rows(page, "simplify", text="= sin("))
    details = page.locator("#details")
    expect(details).to_contain_text("TraceSpecialize")
    expect(details).to_contain_text("shown.py:9  return np.sum(np.sin(x))")
    expect(page.locator("#source .origin")).to_contain_text("np.sin(x)")
    assert "cos(" in lit(page, "simplify.2")
    assert rows(page, "parse", ".origin").count() == 1
    details.locator("dt:text-is('users') + dd button").click()
    expect(cursor(page)).to_contain_text("reduce_sum(")


def test_every_line_of_a_statement_lights_nodes(show, effects):
    page = show(effects)
    line(page, "+ np.arctan(w)").click()
    assert re.findall(r"= (\w+)", lit(page, "simplify")) == ["arctan", "add"]
    for number in (20, 23):  # the brackets, which are outside every expression
        page.locator(f'[data-line="{number}"]').click()
        assert re.findall(r"= (\w+)", lit(page, "simplify")) == ["cos", "arctan", "add"]
    click(rows(page, "simplify", ".derived:not(.removed)", "= add("))
    expect(page.locator("#source .origin")).to_have_text(["np.cos(w)", "+ np.arctan(w)"])
    line(page, "x[k] = x[k]").click()
    assert "loop(" not in lit(page, "simplify")


def test_following_and_searching_three_thousand_nodes(show, folder):
    page = show(dumped(folder, "large.py:loss", "f64", "--after", "simplify"))
    assert int(page.locator('[data-stage="simplify"] small').text_content().split()[0]) > 3000
    assert page.locator(".row").count() < 1000
    line(page, "import numpy").click()
    press(page, "End", "Enter")
    assert "tanh(" in lit(page, "simplify")
    press(page, "/")
    page.keyboard.insert_text(", 300.25)")
    go_to(page, "simplify")
    press(page, "Shift+N", "Enter", "Escape")
    expect(page.locator("#source .origin")).to_contain_text("- 300.25")
    expect(page.locator("#source .origin")).to_be_in_viewport()
    expect(page.locator("#caption")).to_contain_text("100 of 30")
    expect(page.locator(".box.chosen")).to_be_in_viewport()


# Keys and text


def test_the_keyboard_reaches_lines_nodes_and_drawings(show, gradient):
    page = show(gradient)
    press(page, *["Tab"] * 5)
    expect(page.locator("#source .rows")).to_be_focused()
    press(page, *["ArrowDown"] * 9, "Enter")
    assert "'sin'" in lit(page, "parse")
    press(page, "ArrowRight", "ArrowDown", "Enter")
    expect(page.locator("#details p")).to_contain_text("'sum'")
    press(page, "ArrowRight", "Home", "Enter")
    expect(page.locator("#caption")).to_contain_text("after resolve")
    press(page, "ArrowRight", "d")
    expect(page.locator("#caption")).to_contain_text("after specialize")
    press(page, "ArrowLeft", "Shift+Tab")
    expect(page.locator('[data-stage="resolve"] .draw')).to_be_focused()
    press(page, "Enter")
    expect(page.locator("#caption")).to_contain_text("after resolve")


def test_the_text_of_a_node_can_be_selected_and_copied(show, diamond):
    page = show(diamond)
    row = rows(page, "parse", text="<operator.mul>")
    at = row.bounding_box()
    drag(page, at["x"] + 17, at["y"] + 9, 340, 0)
    press(page, "Control+c", "/", "Control+v")
    expect(page.locator("#search")).to_have_value(row.text_content())


def test_search_steps_through_its_hits_and_wraps(show, diamond):
    page = show(diamond)
    press(page, "/")
    page.keyboard.type("TANH")
    expect(cursor(page)).to_contain_text("np.tanh(b)")
    expect(page.locator("#position")).to_have_text(re.compile(r"^1 of"))
    press(page, "Enter")
    expect(rows(page, "parse", ".cursor.match")).to_contain_text("'tanh'")
    press(page, "Shift+Enter", "Shift+Enter")
    expect(page.locator("#position")).to_have_text(re.compile(r"^(\d+) of \1$"))
    expect(rows(page, "plan_buffers", ".cursor", "tanh(")).to_be_in_viewport()
    page.keyboard.type("nn")
    expect(page.locator("#position")).to_have_text("0 hits")
    press(page, "Escape")
    expect(page.locator("#search")).to_have_value("")


def test_showing_tokens_keeps_the_place(show, effects):
    page = show(effects)
    go_to(page, "auto_monad")
    press(page, "End", *["ArrowUp"] * 4)
    text, place = cursor(page).text_content(), cursor(page).bounding_box()["y"]
    for shows_tokens in (True, False):
        page.get_by_label("effect tokens").click()
        assert bool(rows(page, "auto_monad", text="UpdateState").count()) == shows_tokens
        assert (cursor(page).text_content(), cursor(page).bounding_box()["y"]) == (text, place)


def test_users_text_stays_whole_and_stays_text(show, effects, folder):
    page = show(effects)
    expect(rows(page, "parse", text="a primal_attrs")).to_contain_text("('a primal_attrs: b')")
    expect(line(page, "onerror")).to_contain_text(MARKUP)
    click(rows(page, "parse", text="onerror"))
    expect(page.locator("#details p")).to_contain_text(MARKUP)
    assert (page.title(), page.locator("img").count()) == ("anfir stages", 0)

    named, graph = Page([MARKUP, "second"]), ir.FuncGraph(ir.GraphDebugInfo(MARKUP))
    named.after(MARKUP, graph, True, 0.0)
    named.before(MARKUP, graph)
    named.fail(ValueError(MARKUP))
    page = show(named)
    expect(page.locator("#plugins")).to_have_text(f"plugins: {MARKUP}, second")
    expect(page.get_by_role("alert")).to_contain_text(f"{MARKUP} failedValueError: {MARKUP}")
    assert (page.title(), page.locator("img").count()) == ("anfir stages", 0)


# Changes


def test_the_overview_accounts_for_every_node(show, gradient):
    page = show(gradient)
    table = page.locator("#passes tr").evaluate_all(
        "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    )
    nodes, added = int(table[0][2]), {}
    for name, milliseconds, count, changes, _ in table[1:]:
        added[name], _, removed = map(int, re.findall(r"\d+", changes) or [0, 0, 0])
        nodes += added[name] - removed
        assert (int(count), float(milliseconds) >= 0) == (nodes, True)
    assert added["auto_monad"] > 0
    assert added["lift_closures.2"] == 0  # it threads the same tokens again
    expect(page.locator('[data-stage="lower_try"]')).to_have_class("folded")
    go_to(page, "lower_try")
    expect(rows(page, "lower_try").first).to_be_in_viewport()


def test_removed_nodes_and_returns_are_shown(show, gradient):
    page = show(gradient)
    go_to(page, "specialize")
    expect(rows(page, "specialize", ".removed.node")).to_have_count(0)
    click(rows(page, "specialize", ".gap").first)
    expect(rows(page, "specialize", ".removed.node").first).to_be_visible()
    click(rows(page, "simplify", ".removed", "subtract_overflows"))
    expect(page.locator("#details")).to_contain_text("removed by simplify")
    expect(page.locator("#source .origin")).to_contain_text("range(steps)")
    assert rows(page, "parse", ".return", "Return(").count() == rows(page, "parse", ".head").count()


def test_a_node_names_the_rule_that_made_it(show, folder):
    class Ruled(ir.NodeDebugInfo):
        rule = ""

    class Marker(AfterOnly):
        def after(self, name, graph, changed, seconds):
            if name == "plan_buffers":
                graph.order[0].debug_info = Ruled()
                graph.order[0].debug_info.rule = "cancel_transposes"

    page = show(record(folder, "diamond", Page(), Marker()))
    click(rows(page, "plan_buffers", ".node").first)
    expect(page.locator("dt:text-is('rule') + dd")).to_have_text("cancel_transposes")


# The drawing


def test_two_edges_enter_a_product_and_avoid_the_boxes_between(show, diamond):
    page = show(diamond)
    assert edges_into(page, "multiply") == [("value", "sin"), ("value", "tanh")]
    assert edges_into(page, "Return") == [("value", "MakeTuple")]
    assert edges_through_boxes(page) == 0
    box(page, "exp").click()
    expect(cursor(page)).to_contain_text("= exp(")


def test_captures_and_effects_have_edges(show, effects):
    page = show(effects)
    for stage in ("specialize", "simplify"):  # ordered by the schedule, and by tokens
        go_to(page, stage)
        click(rows(page, stage, ":not(.removed)", "= sqrt("))
        assert ("capture", "sqrt") in edges_into(page, "loop")
        assert ("effect", "print") in edges_into(page, "print")
        assert edges_through_boxes(page) == 0
    page.get_by_role("button", name="fit").click()
    box(page, "loop").dblclick()
    expect(page.locator(".box.outside", has_text="sqrt")).to_have_count(1)
    assert ("capture", "sqrt") in edges_into(page, "multiply")


def test_edges_avoid_boxes_in_a_gradient_with_its_tokens(show, gradient):
    page = show(gradient)
    page.get_by_label("effect tokens").click()
    for stage in ("expand_j", "fuse"):
        go_to(page, stage)
        assert page.locator(".edge").count() >= 10
        assert edges_through_boxes(page) == 0


def test_the_drawing_zooms_and_pans_and_panes_resize(show, diamond):
    page = show(diamond)
    place = box(page, "exp").bounding_box
    start = place()
    box(page, "exp").hover()
    page.mouse.wheel(0, -120)
    page.wait_for_function("() => drawing.scale > 1")
    zoomed = place()
    assert zoomed["width"] > 1.2 * start["width"]
    drag(page, zoomed["x"] + 10, zoomed["y"] + 10, -40, 60)
    assert place()["y"] == pytest.approx(zoomed["y"] + 60, abs=1)
    expect(page.locator(".box.chosen")).to_have_count(0)
    press(page, "-", "0")
    assert place() == pytest.approx(start, abs=1)

    pane = page.locator("#picture").bounding_box
    before = pane()
    drag(page, before["x"], 400, -150, 0)
    assert pane()["width"] == pytest.approx(before["width"] + 150, abs=1)
    page.get_by_label("Resize the picture pane").press("ArrowRight")
    assert pane()["width"] == pytest.approx(before["width"] + 120, abs=1)


# Failures


def test_a_failure_shows_the_stages_so_far_and_lights_its_line(show, folder):
    page = show(record(folder, "broken", Page()))
    expect(page.locator("#passes .failed")).to_contain_text("specialize")
    expect(page.get_by_role("alert")).to_contain_text("The pass specialize failed")
    expect(page.get_by_role("alert")).to_contain_text("dimensions")
    expect(page.locator("#source .error")).to_contain_text("range(int(x))")
    expect(page.locator("#source .error")).to_be_in_viewport()
    assert "py_for(" in lit(page, "parse")


def test_a_failure_of_the_first_pass_still_shows_its_line(show, folder):
    page = show(record(folder, "unparsable", Page()))
    expect(page.locator("[data-stage]")).to_have_count(0)
    expect(page.get_by_role("alert")).to_contain_text("The pass parse failed")
    expect(page.locator("#source .error")).to_be_in_viewport()
    line(page, "def unparsable").click()
    press(page, "ArrowRight", "d", "n", "Escape")
    page.get_by_role("button", name="fit").click()
    page.get_by_label("effect tokens").click()


def test_a_failure_outside_any_pass_and_without_a_line(show, folder):
    recorded = Page()
    recorded.fail(RuntimeError(f"quoted:\n  {folder / 'large.py'}:1, in f\n    other text"))
    page = show(recorded)
    expect(page.get_by_role("alert")).to_contain_text("failed before the first pass")
    expect(page.locator(".row")).to_have_count(0)
    press(page, *["Tab"] * 6, "ArrowDown", "Enter")
