import json
import re

import graphs
import pytest
from helpers import (
    AWKWARD_NAMES,
    awkward_loss,
    fan_out,
    first_row,
    forecaster_loss,
    recurrent_loss,
    texts,
)

import chalkgrad as cg
from chalkgrad import demo, nn
from chalkgrad.record import record_of
from chalkgrad.views.picture.options import Note


def test_steps_export_as_numbered_pictures_of_one_size(tmp_path):
    paths = cg.step_through(fan_out()).save_steps(tmp_path, "svg")
    assert [path.name for path in paths] == [f"step-{n:02}.svg" for n in range(11)]
    slides = [path.read_text("utf-8") for path in paths]
    assert len({slide[slide.index("<svg") : slide.index("xmlns")] for slide in slides}) == 1
    assert "3 × 1 = 3" in texts(slides[7]) and "transparent" in slides[7]


def test_saved_steps_zoom_in_on_a_large_picture():
    page = cg.step_through(*graphs.scalar_network())
    for number in (1, 12, 24, 30):
        svg = page._slide(number).svg()
        zoom = float(re.search(r"scale\((\S+)", svg)[1])
        assert 'width="960pt"' in svg and 16 * zoom >= 14
        assert f"Step {number} of " in " ".join(texts(svg)) and 'fill="#fff1b8"' in svg


def test_each_step_has_its_line_of_code():
    steps = script_of(cg.step_through(*two_two_two()))["steps"]
    assert steps[2]["code"] == "h = cg.sigmoid([0.05, 0.1] @ W1 + 0.35)"
    assert steps[-1]["code"] == steps[1]["code"] and steps[3]["line"] == steps[2]["line"] + 1


def test_a_huge_or_folded_graph_still_gives_a_page():
    model, x, y = first_row()
    assert "time steps" in cg.step_through(recurrent_loss(200)).html
    assert "hidden(" in cg.step_through(nn.mse(model(x), y), fold="hidden").html


def test_a_contribution_is_named_after_all_the_values_that_it_comes_through():
    def loss(w):
        h = 1.0
        for _ in range(70):
            h = w * h
        return h

    steps = script_of(cg.step_through(loss, {"w": 1.0}))["steps"]
    equations = ["".join(halves) for step in steps for halves in step["equations"]]
    [(more, total)] = re.findall(r"via \S+, \S+, \S+ and (\d+) more = (\d+)", " ".join(equations))
    assert int(more) + 3 == int(total)  # each step contributes 1


def test_the_last_step_of_a_part_is_its_last():
    model, x, y = first_row()
    for options in [{"fold": "hidden"}, {"only": "output.w"}]:
        page = cg.step_through(nn.mse(model(x), y), **options).html
        number, count = re.findall(r"Step (\d+) of (\d+)", page)[-1]
        assert number == count and page.count("<title>") == 1


def test_the_page_can_end_with_the_update_or_run_forwards():
    steps = script_of(cg.step_through(fan_out(), lr=0.1))["steps"]
    weight, loss = ("".join(step["equations"][0]) for step in steps[-2:])
    assert weight.startswith("b_new = b - 0.1") and weight.endswith("= 0.5")
    assert loss.endswith("e_new = 3.45")
    forward = cg.step_through(graphs.baydin, {"x1": 2, "x2": 5}, mode="forward", wrt="x2")
    assert "= 1.716" in forward.html


@pytest.fixture
def visit(browser, tmp_path):
    """Opens some HTML, and afterwards insists that it logged no error and fetched nothing."""
    page, problems, file = browser.new_page(), [], tmp_path / "page.html"
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda request: request.url == file.as_uri() or problems.append(request.url))

    def visit(html):
        file.write_text(html, "utf-8")
        page.goto(file.as_uri())
        return page

    yield visit
    page.close()
    assert problems == []


def on_show(page, within="svg"):
    lines = page.locator(f"{within} text:not(.off:not(.edge) text)").all_text_contents()
    return [line.replace("\xa0", " ") for line in lines]


def two_two_two():
    def loss(W1, W2):
        h = cg.sigmoid([0.05, 0.1] @ W1 + 0.35)
        out = cg.sigmoid(h @ W2 + 0.6)
        return 0.5 * ((out - [0.01, 0.99]) ** 2).sum()

    return loss, {"W1": [[0.15, 0.25], [0.2, 0.3]], "W2": [[0.4, 0.5], [0.45, 0.55]]}


def script_of(page):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', page.html)[1])


def questions_of(page):
    return {
        step["quiz"]["label"]: step["quiz"] for step in script_of(page)["steps"] if step["quiz"]
    }


def test_the_quiz_asks_for_sums_and_the_new_loss_and_for_no_zero_entry():
    asked = questions_of(cg.step_through(fan_out(), lr=0.1))
    assert asked["∂e/∂b"]["number"] == 5 and asked["∂e/∂b"]["givens"] == ["(3) = 3", "(5) = 2"]
    assert asked["e_new"]["number"] == pytest.approx(3.45)
    page = cg.step_through(lambda w: ([0, 0, 2] * w).sum() ** 2, {"w": [1, 2, 3]}, lr=0.1)
    assert {"∂loss/∂w at [2]", "w_new at [2]"} == {x for x in questions_of(page) if " at " in x}


def test_a_marked_step_says_why_it_is_wrong():
    record = record_of(fan_out())
    note = Note("wrong", "line 7: db", why="It lacks the path through d.")
    steps = script_of(cg.step_through(record, notes={record.find("b")[0]: [note]}))["steps"]
    [marked] = [step for step in steps if step["remarks"]]
    assert marked["remarks"] == ["✗ line 7: db. It lacks the path through d."]
    assert marked["equations"][0][0].startswith("∂e/∂b = ")


def test_a_style_hides_the_still_picture_of_its_own_page_alone():
    first, second = (cg.step_through(fan_out())._repr_html_() for _ in range(2))
    hidden = re.search(r"<style>\.(\S+) ", first)[1]
    assert f'<div class="{hidden}">' in first and hidden not in second


@pytest.mark.browser
def test_stepping_fills_in_the_picture_on_a_layout_that_stays_still(visit):
    page, seen, places = visit(cg.step_through(fan_out(), lr=0.1).html), {}, set()
    for number in range(1, 14):
        page.keyboard.press("ArrowRight")
        seen = dict.fromkeys(on_show(page), number) | seen
        places.add(str(page.locator("#box1").evaluate("x => x.getScreenCTM().e")))
    total = "∂e/∂b = 3 (via d) + 2 (via c) = 5"
    assert [seen[x] for x in ("6", "3 × 1 = 3", total, "1.8", "0.5", "3.45")] == [
        3,
        7,
        10,
        11,
        12,
        13,
    ]
    assert len(places) == 1 and page.is_disabled("#next")
    page.click("#back")
    assert page.inner_text("#heading") == "Step 12 of 13: update" and "3.45" not in on_show(page)


@pytest.mark.browser
def test_the_numbers_are_the_engines_and_stay_inside_their_boxes(visit):
    model, x, y = first_row()
    J = nn.half_mse(model(x), y)
    page = visit(cg.step_through(J, detail="numbers").html)
    page.keyboard.press("End")
    J.backward()
    shown = " ".join(on_show(page))
    for gradient in (g for p in model.parameters() for g in p.grad.flat):
        assert f"{gradient:.4g}".replace("e-0", "e-") in shown
    assert page.evaluate(
        """[...document.querySelectorAll('.node text')].every(text => {
            const frame = text.closest('.node').querySelector('path');
            const [a, b] = [text, frame].map(x => x.getBBox());
            return a.x >= b.x && a.x + a.width <= b.x + b.width })"""
    )


@pytest.mark.browser
def test_a_click_or_the_keyboard_lights_every_path(visit):
    page = visit(cg.step_through(fan_out()).html)
    page.click("#box1")
    assert page.locator("#caption p").all_inner_texts() == [
        "path 1: ∂e/∂c · ∂c/∂b = 2 · 1 = 2",
        "path 2: ∂e/∂d · ∂d/∂b = 3 · 1 = 3",
        "∂e/∂b = 2 + 3 = 5",
    ]
    assert page.locator(".node[id^=arrow]:not(.aside)").count() == 4
    assert on_show(page, ".aside[id^=box]") == ["a = 2"]
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Enter")
    assert page.inner_text("#heading") == "Every path to a"


@pytest.mark.browser
def test_the_quiz_is_answered_from_the_keyboard_alone(visit):
    page = visit(cg.step_through(lambda x: x / -5, {"x": 1.0}).html)
    page.check("#quiz")
    page.click("#next")
    width = page.locator("svg").bounding_box()["width"]
    assert page.inner_text("#caption p").endswith("= ?") and "-0.2" not in on_show(page)
    colours = []
    for typed in ("0.2", "-0.2"):
        page.keyboard.type(typed + "\n")
        colours.append(page.locator("#verdict").evaluate("x => getComputedStyle(x).color"))
    assert page.inner_text("#verdict") == "✓ Right" and "-0.2" in on_show(page)
    assert colours[0] != colours[1] and page.locator("svg").bounding_box()["width"] == width
    page.keyboard.press("Enter")
    assert page.inner_text("#heading").startswith("Step 2 ")


@pytest.mark.browser
@pytest.mark.parametrize(
    "label, right, wrong, neither",
    [
        (
            "h at [1]",
            ["0.597", " 0,5969", "5.97e-1"],
            ["0.5933", "0.593", "−0.597"],
            ["0.6", "", "x"],
        ),
        ("∂loss/∂W1 at [1, 1]", ["0.000995", "9.954e-4"], ["0.001035", "0.00096", "0"], ["0.001"]),
        ("W1_new at [1, 1]", ["0.2995", "0.29950"], ["0.3005", "0.2990", "0.2994"], ["0.300"]),
        ("loss_new", ["0.291", "0.29103"], ["0.2984", "0.298"], ["0.3"]),
    ],
)
def test_an_answer_is_judged_to_the_digits_asked_for(visit, label, right, wrong, neither):
    steps = cg.step_through(*two_two_two(), lr=0.5)
    labels = [step["quiz"] and step["quiz"]["label"] for step in script_of(steps)["steps"]]
    page = visit(steps.html)
    page.locator("#slider").fill(str(labels.index(label)))
    for kind, answers in {"right": right, "wrong": wrong, "": neither}.items():
        for typed in answers:
            page.uncheck("#quiz")
            page.check("#quiz")
            page.keyboard.type(typed + "\n")
            assert (typed, page.get_attribute("#verdict", "class")) == (typed, kind)
            assert page.is_visible("#answer") == (kind != "right")


@pytest.mark.browser
def test_in_a_quiz_a_click_neither_gives_an_answer_away_nor_takes_one_back(visit):
    page = visit(cg.step_through(fan_out()).html)
    page.check("#quiz")
    page.keyboard.press("End")
    for is_revealed in (False, True):
        for box in ("box1", "box1", "box0", "box1"):
            page.click(f"#{box}")
            assert ("∂e/∂b = 3 (via d) + 2 (via c) = 5" in on_show(page)) == is_revealed
            assert ("= 5" in page.inner_text("#caption")) == (is_revealed and box == "box1")
        page.keyboard.press("Escape")
        page.keyboard.press("ArrowRight")


@pytest.mark.browser
def test_after_the_browsers_back_the_slider_and_the_page_agree(visit):
    page = visit(cg.step_through(fan_out()).html)
    page.locator("#slider").fill("5")
    page.goto("about:blank")
    page.go_back()
    assert (page.input_value("#slider") == "0") == (page.inner_text("#heading") == "The start")


# Goes through every step, and lists those at which something is out of view or under 11 pixels.
OUT_OF_VIEW = """() => steps.flatMap(({ parts }, number) => {
    goTo(number);
    const view = frame.getBoundingClientRect(), footer = document.querySelector("footer");
    const isInView = (part) => {
        const r = byId(part).getBoundingClientRect();
        const isAcross = r.left >= view.left && r.right <= view.right;
        return isAcross && r.top >= view.top && r.bottom <= view.bottom;
    };
    const needed = parts.slice(0, 2).filter(byId).slice(0, innerWidth < 600 ? 1 : 2);
    const size = 12 * svg.getScreenCTM().a, isWhole = footer.scrollHeight <= footer.clientHeight;
    return needed.every(isInView) && size >= 11 && isWhole ? [] : [number];
})"""


@pytest.mark.browser
@pytest.mark.parametrize("size", [(1280, 720), (390, 844)])
@pytest.mark.parametrize("network", [*graphs.USUAL, lambda: [forecaster_loss()]])
def test_each_steps_arrow_box_and_caption_can_be_read(visit, network, size):
    page = visit(cg.step_through(*network(), lr=0.1).html)
    page.set_viewport_size(dict(zip(("width", "height"), size)))
    page.reload()
    assert page.evaluate(OUT_OF_VIEW) == []
    assert page.evaluate("document.documentElement.scrollWidth") == size[0]


@pytest.mark.browser
def test_the_demos_page_can_be_read_on_a_phone(browser, tmp_path):
    demo.run(tmp_path, epochs=2)
    page = browser.new_page(viewport={"width": 390, "height": 844})
    page.goto((tmp_path / "index.html").as_uri())
    page.evaluate("document.querySelectorAll('details').forEach(x => x.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    text_sizes = "xs => xs.map(x => 16 * x.getBoundingClientRect().width / x.naturalWidth)"
    assert min(page.locator("picture img").evaluate_all(text_sizes)) >= 11
    assert page.frames[1].inner_text("#heading") == "The start"
    page.close()


@pytest.mark.browser
def test_zoom_and_a_phone(visit):
    page = visit(cg.step_through(fan_out()).html)
    page.set_viewport_size({"width": 360, "height": 700})
    page.wait_for_function("document.querySelector('svg').clientWidth < 700")
    before = page.locator("svg").bounding_box()["width"]
    page.click("#larger")
    assert page.locator("svg").bounding_box()["width"] > before > 300
    page.click("#fit")
    page.click("#auto")
    assert page.locator("svg").bounding_box()["width"] == before
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert all(x.bounding_box()["height"] >= 44 for x in page.locator("nav button").all())


@pytest.mark.browser
def test_a_page_in_a_frame_goes_to_the_step_that_it_is_sent_and_reports_its_line(visit):
    frame = cg.step_through(*graphs.classifier())._repr_html_()
    page = visit(f"<meta charset=utf-8><link rel=icon href=data:,>{frame}")
    told = page.evaluate(
        """new Promise(done => {
            onmessage = event => done(event.data);
            frames[0].postMessage({ chalkgradGoTo: 1 }, "*") })"""
    )
    assert told["chalkgradStep"] == 1 and told["line"] > 0
    assert page.frames[1].inner_text("#code") == "z = X @ W1 + b1"
    lowered = "steps.map((_, n) => (goTo(n), document.querySelector('sub')?.textContent))"
    assert "rows" in page.frames[1].evaluate(lowered)


@pytest.mark.browser
def test_two_pages_share_a_notebook_and_names_stay_text(visit):
    cells = (cg.step_through(loss)._repr_html_() for loss in (fan_out(), awkward_loss()))
    first, second = visit(
        "<meta charset=utf-8><link rel=icon href=data:,>" + "".join(cells)
    ).frames[1:]
    first.click("#next")
    assert [frame.input_value("#slider") for frame in (first, second)] == ["1", "0"]
    assert all(name in " ".join(on_show(second)) for name in AWKWARD_NAMES)
