import importlib.util
import itertools
import shutil
from pathlib import Path

import numpy as np
import pytest

import tf2jax
from tests.api.model_files import signature, write_saved_model
from tf2jax_protos.model_pb2 import MetaGraphDef

MARKUP = "<img src=x onerror=document.title='run'><!--<script>$data&amp;\"\u2028"
CLOSING = "</script><script>document.title='run'</script>"
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture
def page_file(g, cli, tmp_path):
    """Thirty layers, a host op, and an unknown op. Every kind of name has markup in it."""
    y = g.input(shape=(-1, 2))
    for layer, step in itertools.product(range(30), range(2)):
        y = g.MatMul(y, np.eye(2, dtype=np.float32), name=f"net/layer_{layer}/step_{step}")
    y = g.Unique(g.Reshape(y, [-1], name="flat"), name="unique")[0]
    g.Abs(g.Neg(y, name="unknown"), name="last")
    graph_def = g.graph.to_graph_def()
    *_, unknown, last = graph_def.node
    unknown.name, unknown.op, last.name = f"{MARKUP}/{MARKUP}", CLOSING, f"{MARKUP}/last"
    last.input[0] = unknown.name
    signatures = {
        "serving_default": signature({"x": "x:0"}, {CLOSING: f"{last.name}:0"}),
        MARKUP: signature({"x": "x:0"}, {"y": "flat:0"}),
    }
    meta_graph = MetaGraphDef(graph_def=graph_def, signature_def=signatures)
    write_saved_model(tmp_path / "<b>model", meta_graph, scale=None)
    cli("inspect '<b>model' --html page.html")
    return tmp_path / "page.html"


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    assert chromium, "these tests need chromium on the PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE)


@pytest.fixture
def page(browser, page_file):
    page = browser.new_page(offline=True)
    problems, requests = [], []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: problems.append(message.text))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(page_file.as_uri())
    page.wait_for_selector(".node")
    yield page
    assert problems == []
    assert [url for url in requests if not url.startswith("data:")] == [page_file.as_uri()]
    page.close()


def item(page, name):
    return page.locator(f"#scene g:has(> title:text-is('{name}'))")


def find(page, text):
    page.fill("#search", text)
    page.press("#search", "Enter")


def test_no_name_is_markup_in_the_file(page_file):
    html = page_file.read_text()
    assert (html.count("<script"), html.count("<img"), html.count("<b>")) == (2, 0, 0)


def test_the_page_names_its_extra(monkeypatch):
    model = tf2jax.load(Path(__file__).parents[2] / "examples" / "digits")
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(tf2jax.FailedPreconditionError, match=r"pip install '\.\[html\]'"):
        tf2jax.graph_page(model)


@pytest.mark.browser
def test_names_stay_text(page):
    find(page, "unsupported")
    assert page.text_content("#details h2") == f"{MARKUP}/{MARKUP}"
    assert f"{CLOSING}: Unsupported" in page.text_content("#details")
    assert CLOSING in page.locator("#scene title").all_text_contents()
    assert page.locator("#view option").all_text_contents() == ["serving_default", MARKUP]
    assert (page.title(), page.locator("img, b").count()) == ("<b>model", 0)


@pytest.mark.browser
def test_scopes_open_and_fold(page):
    item(page, "net/layer_0/").click()
    first, second = (item(page, f"net/layer_0/step_{step}").bounding_box() for step in range(2))
    assert first["y"] + first["height"] < second["y"]
    assert "8 parameters" in page.text_content("#details")
    item(page, "net/layer_0/").locator("text").click()
    assert item(page, "net/layer_0/step_0").count() == 0
    page.click("#fold")
    assert (page.locator(".open").count(), item(page, "net/layer_0/").count()) == (0, 0)


@pytest.mark.browser
def test_places_have_their_own_colours(page):
    find(page, "last")
    fills = page.locator(".node .box").evaluate_all("all => all.map(x => x.getAttribute('fill'))")
    assert len(set(fills)) == 5  # The ends, two regions, the host and the unsupported node.
    assert "On the host: 1 node" in page.text_content("#legend")
    page.select_option("#view", index=1)
    assert page.locator("#legend li").all_text_contents() == ["XLA region 1: 61 nodes"]


@pytest.mark.browser
def test_dragging_moves_and_does_not_click(page):
    before = item(page, "net/layer_1/").bounding_box()
    page.mouse.move(before["x"] + 10, before["y"] + 10)
    page.mouse.down()
    page.mouse.move(before["x"] + 110, before["y"] + 10, steps=5)
    page.mouse.up()
    assert item(page, "net/layer_1/").bounding_box()["x"] == pytest.approx(before["x"] + 100, abs=2)
    assert item(page, "net/layer_1/step_0").count() == 0
