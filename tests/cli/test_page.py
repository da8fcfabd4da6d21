"""The HTML page, in headless Chromium."""

import os
import shutil

import pytest
from click.testing import CliRunner
from playwright.sync_api import expect, sync_playwright

from anfir.cli import main

MODEL = """
import numpy as np

def softplus(z):
    return np.log(1 + np.exp(z))

def loss(x, steps):
    for _ in range(steps):
        x = softplus(x) - 0.5  # </script><img src=x onerror="document.title='ran'"> /*DATA*/
    return np.sum(np.sin(x))
"""


@pytest.fixture(scope="module")
def browser():
    found = map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))
    program = next(filter(None, found), None)
    if program is None and not os.environ.get("CI"):
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--disable-component-update"]
        yield playwright.chromium.launch(executable_path=program, args=flags)


@pytest.fixture
def show(browser, tmp_path):
    page, problems = browser.new_page(viewport={"width": 6000, "height": 2400}), []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda sent: sent.url.endswith("page.html") or problems.append(sent.url))

    def show(source, *arguments):
        (model := tmp_path / "shown.py").write_text(source.lstrip())
        target = tmp_path / "page.html"
        command = ["dump", f"{model}:loss", *arguments, "--format", "html", "-o", str(target)]
        result = CliRunner().invoke(main, command)
        assert result.exit_code == 0, result.output
        page.goto(target.as_uri())
        return page

    yield show
    page.close()
    assert problems == []


def rows(page, stage, selector=""):
    return page.locator(f'[data-stage="{stage}"] .row{selector}')


def lit(page, stage):
    expect(rows(page, stage, ".derived").first).to_be_attached()
    return " ".join(rows(page, stage, ".derived").all_text_contents())


def test_a_source_line_lights_its_nodes_in_every_stage(show):
    page = show(MODEL, "f64[50]", "3", "--grad")
    page.locator("#source .row", has_text="np.sum(np.sin(x))").click()
    assert "'sin'" in lit(page, "parse")
    assert "sin(" in lit(page, "specialize")
    assert "cos(" in lit(page, "expand_j")
    assert "fused(" in lit(page, "fuse")
    assert "exp(" not in lit(page, "fuse")
    assert rows(page, "expand_j", ".derived.backward").count() > 0
    page.keyboard.press("Escape")
    expect(page.locator(".row.derived")).to_have_count(0)


def test_a_call_lights_what_was_inlined_there(show):
    page = show(MODEL, "f64[50]", "3")
    page.locator("#source .row", has_text="softplus(x) - 0.5").click()
    assert "exp(" not in lit(page, "specialize")
    assert "exp(" in lit(page, "inline")


def test_a_node_shows_its_chain_its_line_and_its_descendants(show):
    page = show(MODEL, "f64[50]", "3", "--grad")
    rows(page, "simplify").filter(has_text="= sin(").click()
    expect(page.locator("#trace")).to_contain_text("TraceSpecialize")
    expect(page.locator("#trace")).to_contain_text("shown.py:9  return np.sum(np.sin(x))")
    expect(page.locator("#source .origin")).to_contain_text("np.sin(x)")
    assert "cos(" in lit(page, "simplify.2")
    assert rows(page, "parse", ".origin").count() == 1


def test_each_pass_shows_what_it_changed_and_took(show):
    page = show(MODEL, "f64[50]", "3")
    expect(page.locator('[data-stage="fuse"] small')).to_contain_text(" ms")
    assert any("fused(" in text for text in rows(page, "fuse", ".new").all_text_contents())
    expect(page.locator('[data-stage="expand_j"]')).to_have_class("folded")
    page.locator('[data-stage="expand_j"] .title').click()
    expect(rows(page, "expand_j").first).to_be_visible()


def test_a_graph_is_drawn_and_its_nodes_can_be_clicked(show):
    page = show(MODEL, "f64[50]", "3")
    rows(page, "simplify", ".head").last.click()
    assert page.locator("#drawing path").count() >= 4
    page.locator("#drawing g", has_text="exp").click()
    expect(page.locator("#trace")).to_contain_text("np.exp(z)")


def test_source_text_stays_text(show):
    page = show(MODEL, "f64[50]", "3")
    expect(page.locator("#source")).to_contain_text(MODEL.splitlines()[8].strip())
    assert (page.title(), page.locator("img").count()) == ("anfir stages", 0)


def test_five_thousand_nodes_stay_out_of_the_document(show):
    body = "".join(f"    x = np.sin(x) * {k}.5 + x * x - {k}.25\n" for k in range(1000))
    page = show(f"import numpy as np\ndef loss(x):\n{body}    return np.tanh(x)\n", "f64")
    assert int(page.locator('[data-stage="simplify"] small').text_content().split()[0]) > 5000
    assert page.locator(".row").count() < 3000
    page.locator("#source .rows").evaluate("rows => rows.scrollTop = rows.scrollHeight")
    page.locator("#source .row", has_text="np.tanh(x)").click()
    assert "tanh(" in lit(page, "plan_buffers")
    rows(page, "plan_buffers", ".derived").first.click()
    expect(page.locator("#drawing")).to_contain_text("150 of")
