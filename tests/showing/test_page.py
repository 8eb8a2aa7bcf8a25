import sys
from pathlib import Path

import pytest
from browser import browser  # noqa: F401 (a fixture)
from selenium.webdriver import ActionChains, Keys
from showing.shown_models import convolutional, described, layers, looping, saved

from headrace import fluid
from headrace.fluid import paddle
from headrace.showing import render

MARKUP = "</script><img src=x onerror=document.title=1><!--$data"


@pytest.fixture
def opened(browser, tmp_path):  # noqa: F811
    """Opens a document. By the end, the console must have stayed empty."""

    def open_page(document):
        (tmp_path / "page.html").write_bytes(render(document))
        browser.get((tmp_path / "page.html").as_uri())
        return browser

    yield open_page
    assert browser.get_log("browser") == []


def one(page, selector):
    return page.find_element("css selector", selector)


def texts(page, selector):
    return page.execute_script("return [...document.querySelectorAll(arguments[0])].map(x => x.textContent)", selector)


def test_searching_selecting_and_moving(opened, tmp_path):
    page = opened(described(saved(tmp_path, convolutional)))
    assert "image[1, 3, 8, 8]" in one(page, "#basis").text
    one(page, "[data-node='1']").click()
    assert texts(page, ".fused .label") == ["conv2d", "batch_norm", "relu"]
    assert all(each in texts(page, "#inspector")[0] for each in ("conv2d_0.w_0", "float32[16, 3, 3, 3]", "strides"))

    one(page, "#search").send_keys("FC_0", Keys.ENTER)
    assert (one(page, "#matches").text, texts(page, ".selected .label")) == ("2 of 2", ["elementwise_add"])

    before = one(page, ".selected").rect
    ActionChains(page, duration=0).drag_and_drop_by_offset(one(page, "#graph"), 60, 0).perform()
    assert one(page, ".selected").rect["x"] == pytest.approx(before["x"] + 60, abs=1)
    one(page, "#zoom-in").click()
    assert one(page, ".selected").rect["width"] > before["width"]

    light = one(page, "body").value_of_css_property("background-color")
    one(page, "#theme").click()
    assert one(page, "body").value_of_css_property("background-color") != light


def test_control_flow(opened, tmp_path):
    page = opened(described(saved(tmp_path, looping)))
    assert sorted(texts(page, "#blocks .label")) == ["conditional_block"] * 2 + ["while"] * 2
    assert "one pass" in one(page, "#totals").text and "Every branch" in one(page, "#basis").text
    page.execute_script("nodes.forEach(visit)")


def test_names_stay_text(opened, tmp_path):
    def build():
        x = fluid.data(MARKUP, [None, 4])
        return [x], [layers.fc(x, 3, name=MARKUP)]

    page = opened(described(saved(tmp_path, build)) | {"title": MARKUP, "notes": [MARKUP]})
    page.execute_script("nodes.forEach(visit)")
    one(page, "#search").send_keys("<img")
    assert texts(page, "#inspector h2") == texts(page, "h1") == texts(page, "#notes p") == [MARKUP]
    assert texts(page, "img") == [] and len(texts(page, "script")) == 2 and page.title.startswith(MARKUP)


def test_the_policy_stops_any_other_script_or_style(opened, tmp_path):
    page = opened(described(saved(tmp_path, convolutional)))
    policy = one(page, "meta[http-equiv]").get_attribute("content")
    assert policy.startswith("default-src 'none'") and "unsafe" not in policy
    page.execute_script("document.head.append(html('style', '', 'h1 { display: none }'))")
    assert one(page, "h1").is_displayed()
    assert "Content Security Policy" in page.get_log("browser")[0]["message"]


def test_a_model_that_cannot_be_traced(opened, tmp_path):
    def build():
        return [x := fluid.data("x", [None, 4])], [layers.sequence_pool(x, "sum")]

    page = opened(described(saved(tmp_path, build)))
    page.execute_script("nodes.forEach(visit)")
    assert "cannot be traced" in one(page, "#notes").text and "sequence_pool" in texts(page, ".label")


@pytest.mark.slow
def test_resnet50(opened, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "paddle", paddle)
    monkeypatch.setitem(sys.modules, "paddle.fluid", fluid)
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    import inference_models

    inference_models.save("resnet50", tmp_path)
    document = described(tmp_path)
    statistics = 2 * 26_560
    assert document["totals"]["parameters"] == 25_557_032 + statistics
    assert document["totals"]["multiplyAdds"] == 4_089_184_256
    page = opened(document)
    assert texts(page, ".total b")[:2] == ["25.6 M", "4.09 G"]
    assert texts(page, ".cost").count("folded") == 53
    page.execute_script("nodes.forEach(visit)")
