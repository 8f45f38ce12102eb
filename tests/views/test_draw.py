import html
import json
import os
import re
import runpy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import graphs
import graphviz
import numpy as np
import pytest
from helpers import (
    AWKWARD_NAMES,
    HERE,
    case,
    close,
    fan_out,
    first_row,
    forecaster_loss,
    recurrent_loss,
    texts,
)

import chalkgrad as cg
from chalkgrad import models, nn
from chalkgrad.record import record_of
from chalkgrad.record.printing import Blackboard
from chalkgrad.views.picture import render
from chalkgrad.views.picture.markup import RED, heat_map
from chalkgrad.views.picture.options import Note
from chalkgrad.views.stages import stages_of

X, Y = graphs.normal(5, X=(8, 4), Y=(8, 4)).values()


def shown(loss, params=None, **settings):
    return texts(cg.draw(loss, params, **settings).svg())


def said(loss, params=None, **settings):
    """All the text of a picture, whatever its line breaks."""
    return " ".join(shown(loss, params, **settings))


def placed(picture):
    """The nodes by name, and the edges, as Graphviz has laid them out."""
    layout = json.loads(render.run_graphviz(picture.graph.source, "json0"))
    objects = layout["objects"]
    edges = [
        x | {end: objects[x[end]]["name"] for end in ("tail", "head")} for x in layout["edges"]
    ]
    return {x["name"]: x for x in objects if "pos" in x}, edges


def is_connected(picture):
    nodes, edges = placed(picture)
    reached = {next(iter(nodes))}
    for _ in nodes:
        pairs = ({x["tail"], x["head"]} for x in edges)
        reached = reached.union(*(pair for pair in pairs if pair & reached))
    return reached == set(nodes)


def smallest_text(svg):
    """In pixels, when the picture is fitted to a slide of 1280 by 720."""
    width, height = map(float, re.search(r'viewBox="\S+ \S+ (\S+) (\S+)"', svg).groups())
    smallest = min(map(float, re.findall(r'font-size="([\d.]+)"', svg)))
    return smallest * min(1280 / width, 720 / height)


def three_layers():
    def loss(W1, b1, W2, b2, W3, b3):
        z1 = X @ W1 + b1
        h1 = np.maximum(z1, 0)
        z2 = h1 @ W2 + b2
        h2 = np.tanh(z2)
        z3 = h2 @ W3 + b3
        out = cg.sigmoid(z3)
        return np.mean((out - Y) ** 2)

    return loss, graphs.normal(0, W1=(4, 6), b1=6, W2=(6, 5), b2=5, W3=(5, 4), b3=4)


def residual_block():
    def loss(W0, W1, b1, W2, b2):
        x = X @ W0
        z = x @ W1 + b1
        h = np.maximum(z, 0)
        f = h @ W2 + b2
        out = x + f
        return np.mean((out - Y) ** 2)

    return loss, graphs.normal(0, W0=(4, 4), W1=(4, 6), b1=6, W2=(6, 4), b2=4)


def gate():
    def loss(W, Wg, bg, Wc, bc):
        h = X @ W
        g = cg.sigmoid(h @ Wg + bg)
        c = np.tanh(h @ Wc + bc)
        out = g * c + (1 - g) * h
        return np.mean((out - Y) ** 2)

    return loss, graphs.normal(0, W=(4, 4), Wg=(4, 4), bg=4, Wc=(4, 4), bc=4)


def stack_of(count):
    layers = [x for n in range(count) for x in (nn.Linear(4, 4, rng=n), nn.Sigmoid())]
    model = nn.Sequential(*layers)
    return lambda: nn.mse(model(X), Y), model


class Block(nn.Module):
    def __init__(self):
        self.a, self.b = nn.Linear(4, 4, rng=0), nn.Linear(4, 4, rng=1)

    def forward(self, x):
        return x + self.b(np.tanh(self.a(x)))


class Tower(nn.Module):
    def __init__(self, count):
        self.blocks, self.last = [Block() for _ in range(count)], Block()
        self.head = nn.Linear(4, 4, rng=2)

    def forward(self, x):
        for block in self.blocks:
            x = block(x)
        return self.head(self.last(x))


def test_the_fan_out_in_the_callers_own_names():
    a, b = cg.Parameter(2.0), cg.Parameter(1.0)
    c, d = a + b, b + 1
    e = c * d
    assert {
        *["c = a + b", "d = b + 1", "e = c · d", "6", "∂e/∂b = 3 (via d) + 2 (via c) = 5"],
        *["(1) ∂e/∂c = d", "1 × 2 = 2", "(3) ∂d/∂b = 1", "3 × 1 = 3"],
    } <= set(texts(cg.draw(e).svg()))
    assert a.grad is None and c.grad is None
    assert isinstance(cg.draw(e).graph, graphviz.Digraph)


def test_both_arrows_of_a_square():
    x = cg.Parameter(3.0)
    assert shown(x * x).count("1 × 3 = 3") == 2


def test_the_values_are_those_that_the_forward_pass_saw():
    x = cg.Parameter(3.0)
    y = x**2
    x.data = 100
    assert {"x = 3", "1 × 6 = 6"} <= set(shown(y))


def test_the_forecaster_shows_how_a_hidden_weights_gradient_is_computed():
    found = said(forecaster_loss())
    for part in [
        "hidden.w  5×4 ∂J/∂hidden.w = xᵀ @ ∂J/∂z",
        "∂J/∂z = ∂J/∂h ⊙ h ⊙ (1 - h)",
        "∂J/∂h = ∂J/∂net @ output.wᵀ",
        "∂J/∂net = ∂J/∂o · o · (1 - o)",
        "∂J/∂hidden.b = Σrows(∂J/∂z)",
    ]:
        assert part in found
    assert "[" not in found


def test_the_local_factor_is_bold_and_the_upstream_gradient_is_not():
    svg = cg.draw(forecaster_loss()).svg()
    bold = re.findall(r'font-weight="bold"[^>]*>([^<]*)', svg)
    assert "xᵀ @ " in bold and not any("∂" in run for run in bold)


def test_a_gradient_has_a_term_for_each_consumer():
    assert "∂loss/∂x = ∂loss/∂out + ∂loss/∂z @ W1ᵀ" in said(*residual_block())
    assert "db = dz₅ + … + dz₁" in said(*graphs.scalar_recurrence())


@pytest.mark.parametrize(
    "network", [lambda: [forecaster_loss()], three_layers, residual_block, gate, graphs.attention]
)
def test_usual_networks_are_one_piece_with_every_formula_and_fit_a_slide(network):
    arguments = network()
    picture, record = cg.draw(*arguments), record_of(*arguments)
    assert smallest_text(picture.svg()) >= 14 and is_connected(picture)
    found = " ".join(texts(picture.svg()))
    printer = Blackboard(notation=picture.plan.notation)
    assert all(f"{printer(box.symbol)} = " in found for box in record.boxes)
    assert "within" not in found


def test_the_chain_is_one_row_with_its_weights_above_and_below():
    nodes, _ = placed(cg.draw(*three_layers()))

    def place(title):
        [node] = [x for x in nodes.values() if f"<b>{title}" in x["label"].split("∂")[0]]
        return [*map(float, node["pos"].split(",")), float(node["height"])]

    chain = np.array([place(f"{name} =") for name in ["z1", "h1", "z2", "h2", "z3", "out", "loss"]])
    assert (np.diff(chain[:, 0]) > 0).all() and np.ptp(chain[:, 1:], axis=0).max() < 1
    weight, step, bias = place("W2<"), place("z2 ="), place("b2<")
    assert weight[0] == step[0] == bias[0] and weight[1] > step[1] > bias[1]


@pytest.mark.parametrize("network", graphs.USUAL)
def test_larger_networks_stay_legible_and_keep_their_notes(network):
    record = record_of(*network())
    for box in record.boxes[:: len(record.boxes) // 2]:
        picture = cg.draw(record, notes={box: [Note("wrong", "line 7")]})
        assert smallest_text(picture.svg()) >= 10 and is_connected(picture)
        assert "line 7" in " ".join(texts(picture.svg()))


def test_few_numbers_are_all_shown():
    model, (x, y) = models.SigmoidNeuron(), models.neuron_data()
    picture = cg.draw(nn.half_sse(model(x), y))
    assert {"[-0.125]", "[1 0 1]"} <= set(texts(picture.svg()))
    assert smallest_text(picture.svg()) >= 14 and is_connected(picture)


def test_a_function_gives_its_own_names_and_a_hand_made_sigmoid_is_one_step():
    program = case("reported", "two_layer_sigmoid_rows")
    found = said(program["loss"], program["PARAMS"])
    assert "z1 = X @ W1 + b1" in found and "a2 = σ(z2)" in found


@pytest.mark.parametrize(
    "lookalike",
    [lambda z: 1 / (1 + np.exp(-z) + 1e-9), lambda z: np.maximum(z, -5)],
)
def test_what_only_looks_like_an_activation_is_left_alone(lookalike):
    found = said(lookalike(cg.Parameter([1.0, 2.0])).sum())
    assert "σ" not in found and "relu" not in found


@pytest.mark.parametrize(
    "options",
    [{"detail": x} for x in ("numbers", "formulas", "heat")] + [{"style": "circuit"}],
    ids=str,
)
def test_notes_mark_their_boxes_and_the_wrong_arrow(options):
    record = record_of(*three_layers())
    notes = {
        "z2": Note("right", "dz2"),
        "h1": Note("wrong", "dh1"),
        "z1": Note("carried", "dz1"),
        "W3": Note("warning", "large"),
        "W2": Note("suspect", "dW2"),
    }
    svg = cg.draw(record, notes={record.find(x)[0]: [notes[x]] for x in notes}, **options).svg()
    assert {"✓ dz2", "✗ dh1", "↳ dz1", "⚠ large", "? dW2"} <= set(texts(svg))
    assert len(re.findall(rf'line0" class="edge">\s*<path[^>]*stroke="{RED}"', svg)) == 1


def test_no_suspect_line_is_left_out():
    record = record_of(fan_out())
    notes = {record.loss: [Note("suspect", f"line {n}") for n in range(5)]}
    assert {f"? line {n}" for n in range(5)} <= set(shown(record, notes=notes))


def test_parts_can_be_hidden_without_moving_anything():
    record = record_of(fan_out())
    plain = cg.draw(record).svg()
    ids = set(re.findall(r'<g id="(\w+-\w+)"', html.unescape(plain)))
    assert {"box4-value", "box1-gradient", "arrow2-rule", "arrow2-numbers", "arrow2-line0"} <= ids
    changed = cg.draw(record, hidden=ids).svg()
    assert re.findall(r' x=".*?" y=".*?"', changed) == re.findall(r' x=".*?" y=".*?"', plain)
    assert re.search(r'fill="transparent">3 × 1 = 3<', changed)


def test_each_label_lies_on_its_own_arrow():
    nodes, edges = placed(cg.draw(lambda x, y, z: (x + y) * z, dict(x=-2, y=5, z=-4)))
    for name, node in nodes.items():
        if name.startswith("arrow"):
            (x, y), half = map(float, node["pos"].split(",")), 36 * float(node["width"])
            [before], [after] = ([e for e in edges if e[end] == name] for end in ("head", "tail"))
            ends = before["pos"].split()[-1], after["pos"].split()[0]
            found = [[float(part) for part in end.split(",")] for end in ends]
            close(found, [[x - half, y], [x + half, y]], atol=2)


def test_arrows_thin_out_as_a_gradient_vanishes():
    svg = cg.draw(*graphs.eight_layers(), detail="layers").svg()
    lines = re.findall(r'line0" class="edge">\s*<path[^>]*stroke-width="([\d.]+)"', svg)
    assert max(map(float, lines)) >= 6 * min(map(float, lines))
    found = " ".join(texts(svg))
    assert "z₁ = x @ W₁ + b₁ h₁ = σ(z₁)" in found and "∂loss/∂W₈ within ±" in found


def test_a_heat_map_shows_size_by_shade_and_sign_by_shape():
    squares = re.findall(r"<td width[^>]*>", heat_map(np.array([2, -2, 1e-9, 0]), "#000000").html)
    assert 'bgcolor="#000000ff"' in squares[0] and 'bgcolor="#00000040"' in squares[2]
    assert 'color="#000000ff" bgcolor="white"' in squares[1]
    assert "#000000" not in squares[3]


def test_the_heat_map_of_a_large_relu_layer_shows_its_zeros():
    h = np.maximum(np.random.default_rng(0).normal(size=(200, 300)), 0)
    assert 20 < heat_map(h, "#000000").html.count('bgcolor="white"') < 44
    assert "50% zeros" in said(lambda h: np.sum(h**2), {"h": h}, detail="heat")


@np.errstate(all="ignore")
def test_nan_is_not_drawn_as_zero():
    picture = cg.draw(lambda w: np.sum(np.sqrt(w) * w), {"w": [-1.0, -2.0]}, detail="heat")
    assert "dotted" not in picture.graph.source and "some NaN or ∞" in texts(picture.svg())


def test_the_level_digits_and_direction_can_be_fixed():
    assert "0.33" in shown(lambda x: x / 3, {"x": 1}, digits=2)
    assert "rankdir=TB" in cg.draw(fan_out(), direction="down").graph.source
    assert "-5.133e-5" in said(forecaster_loss(), detail="numbers")
    assert "∂e/∂b = ∂e/∂d + ∂e/∂c = 5" in said(fan_out(), detail="formulas")
    assert "(p - one_hot(y)) / N" in said(*graphs.classifier(), detail="heat")
    for option in ("detail", "digits", "direction", "style", "mode", "blank"):
        with pytest.raises((ValueError, TypeError), match=option):
            cg.draw(fan_out(), **{option: "other"})


def test_the_circuit_of_the_lecture_notes():
    picture = cg.draw(graphs.gates, graphs.GATES_AT, style="circuit")
    nodes, edges = placed(picture)

    def on(node):
        return " ".join(re.sub("<[^>]*>", " ", nodes[node]["label"]).split())

    gates = {on(x): x for x in nodes if x.startswith("box")}
    assert set(gates) == {*graphs.GATES_AT, "×", "+", "×-1", "exp", "+1", "1/x"}
    assert [on(x["tail"]) for x in edges if x["head"] == gates["+1"]] == ["0.37 -0.53"]
    assert on("result") == "0.73 1.00" and is_connected(picture)


def test_a_circuit_shows_the_value_of_a_named_constant():
    x, t = 1.5, 0.4
    picture = cg.draw(lambda w: (w * x - t) ** 2, {"w": 0.6}, style="circuit", blank=True)
    assert {"×1.5", "x - 0.4"} <= set(texts(picture.svg()))


def test_forward_mode_is_drawn_from_the_same_boxes():
    for wrt, derivative in [("x1", "5.5"), ("x2", "1.716")]:
        found = said(graphs.baydin, {"x1": 2, "x2": 5}, mode="forward", wrt=wrt)
        assert re.search(rf"11.65 ∂y/∂{wrt} = [^=]* = {derivative}", found)
    found = said(forecaster_loss(), mode="forward", wrt="hidden.w[2, 1]")
    assert "1 at [2, 1], and 0 elsewhere" in found and "∂hidden.b/∂hidden.w[2, 1] = 0" in found
    with pytest.raises(ValueError, match="'x1' and 'x2'"):
        cg.draw(graphs.baydin, {"x1": 2, "x2": 5}, mode="forward")


def test_the_transformer_is_drawn_by_its_modules():
    example = runpy.run_path(str(HERE.parent / "examples" / "transformer.py"))
    model, (x, y) = example["Transformer"]().eval(), example["samples"]()
    picture = cg.draw(nn.cross_entropy(model(x[:2]), y[:2]))
    found = " ".join(texts(picture.svg()))
    for part in [
        "embedding(",
        "attention_out = attention(x₁)",
        "feed_forward(",
        "head.w",
        "through attention",
    ]:
        assert part in found
    assert smallest_text(picture.svg()) >= 14 and is_connected(picture)


def test_a_model_is_folded_no_more_than_it_must_be():
    small, large = (said(nn.mse(Tower(count)(X), Y)) for count in (0, 4))
    assert "tanh(" in small and "through" not in small
    assert "tanh(" not in large and "through blocks.3" in large
    assert said(nn.mse(Tower(4)(X), Y), fold=False).count("tanh(") == 5


def test_a_folded_module_names_its_input():
    found = said(nn.mse(Tower(20)(X), Y), fold="last")
    [given] = re.findall(r"= last\((\w+)\)", found)
    assert f"{given} = " in found and "more layers" in found


def test_a_fold_leaves_out_its_own_weights_but_not_an_input_with_a_gradient():
    block, x = Block(), cg.Parameter(X, "x")
    found = said(block(x).named("out").sum(), fold=block)
    assert "out = Block(x) 40 weights" in found
    assert "∂loss/∂x = ∂loss/∂out through Block" in found


def test_layers_and_time_steps():
    def names(*arguments):
        record = record_of(*arguments)
        stages = stages_of(record, [box for box in record.boxes if box.formula])
        return [[box.name for box in stage] for stage in stages]

    assert names(*three_layers()) == [["z1", "h1"], ["z2", "h2"], ["z3", "out"], ["loss"]]
    stages = names(*graphs.recurrence())
    assert [stage[:3] for stage in stages[:-1]] == [
        [f"z_{t}", f"h_{t}", f"out_{t}"] for t in range(1, 6)
    ]


def test_all_the_gates_of_a_time_step_are_one_stage():
    def loss(U, V):
        h = np.ones(4)
        for _ in range(3):
            gate = cg.sigmoid(h @ U)
            h = gate * np.tanh(h @ V)
        return h.sum()

    record = record_of(loss, graphs.normal(0, U=(4, 4), V=(4, 4)))
    stages = stages_of(record, [box for box in record.boxes if box.formula])
    assert list(map(len, stages)) == [5, 5, 5, 1]


def test_a_worksheet_can_leave_out_the_local_derivatives():
    assert "(1) ∂e/∂c = d" in shown(fan_out(), blank=True)
    assert "(1) ∂e/∂c = ______" in shown(fan_out(), blank="all")
    assert not re.search(r'stroke-width="[1-9]', cg.draw(fan_out(), blank=True).svg())
    assert "⊙" not in said(forecaster_loss(), blank="all")
    assert "0.02631" not in said(forecaster_loss(), blank=True)


def test_fold_only_and_blank():
    model, x, y = first_row()
    J = nn.half_mse(model(x), y)
    for fold in ("hidden", model.hidden):
        assert "z = hidden(…)" in shown(J, fold=fold) and "hidden.w" not in said(J, fold=fold)
    assert "o = model(…)" in shown(J, fold=[model, "hidden"])
    for only in ("output.w", model.output.w):
        assert "∂loss/∂output.w" in said(J, only=only) and "h = σ(z)" not in said(J, only=only)
    worksheet = shown(fan_out(), blank=True)
    assert {"a = 2", "b = 1", "e = c · d"} <= set(worksheet) and not {"3", "6"} & set(worksheet)
    assert not any(text.endswith(("= 5", "= 3")) for text in worksheet)
    with pytest.raises(ValueError, match="'hidden'"):
        cg.draw(J, fold="nothing")
    with pytest.raises(ValueError, match="hidden.w"):
        cg.draw(J, only="nothing")


@pytest.mark.parametrize("options", [{}, {"detail": "numbers"}, {"style": "circuit"}], ids=str)
def test_a_huge_graph_is_folded(options):
    for kind, arguments in {"time steps": [recurrent_loss(1_500)], "layers": stack_of(100)}.items():
        found = shown(*arguments, **options)
        assert f"more {kind}" in " ".join(found) and len(found) < 200


def test_any_name_shows_as_typed():
    for name in AWKWARD_NAMES:
        assert f"{name} = 1" in shown(cg.Parameter(1.0, name) * 2)
        assert f"∂loss/∂{name} =" in said((cg.Parameter(X, name) ** 2).sum())
    for name in ("", " ", "line\nbreak\0\1", "x" * 20_000, "\ud800"):
        assert "1 × 2 = 2" in shown(cg.Parameter(1.0, name) * 2)
        assert "9.232" in said((cg.Parameter(X, name) ** 2).sum())


@pytest.mark.parametrize("detail", [None, "numbers", "formulas", "heat", "layers"])
@pytest.mark.parametrize(
    "w", [2.0, np.ones(0), [0.0, 0.0], np.ones((2, 3, 4)), [1e300, 1.0]], ids=str
)
def test_unusual_weights_are_drawn(w, detail):
    with np.errstate(all="ignore"):
        assert "∂loss/∂w" in said(np.sum(cg.Parameter(w, "w") ** 2), detail=detail)
    assert "∂w/∂w = 1" in said(cg.Parameter(1.0, "w"), detail=detail)


def test_a_small_picture_takes_one_layout(monkeypatch):
    calls, run = [], render.run_graphviz
    monkeypatch.setattr(render, "run_graphviz", lambda *x: calls.append(x) or run(*x))
    for loss in (fan_out().named("once"), forecaster_loss().named("once")):
        cg.draw(loss).svg()
    assert len(calls) == 2


def test_threads_draw_the_same_picture_and_leave_the_environment_alone():
    before, sources = dict(os.environ), [cg.draw(fan_out(), digits=3).graph.source] * 16
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(render.run_graphviz, sources, ["svg"] * 16))) == 1
    assert dict(os.environ) == before


def test_the_engine_and_dpi_of_the_graph_are_honoured():
    def width():
        return int.from_bytes(picture._repr_png_()[16:20])

    picture = cg.draw(fan_out())
    usual, svg = width(), picture.svg()
    picture.graph.graph_attr["dpi"] = "72"
    assert width() == pytest.approx(usual / 2, rel=0.05)
    picture.graph.attr(dpi="288")
    assert width() == pytest.approx(usual * 2, rel=0.05)
    picture = cg.draw(fan_out())
    picture.graph.engine = "circo"
    assert picture.svg() != svg


def test_files_are_made_without_dot_and_are_the_same_each_time(tmp_path):
    script = (
        "import sys, chalkgrad as cg, helpers; J = helpers.forecaster_loss()\n"
        "for end in ('svg', 'png', 'pdf', 'dot'): cg.draw(J).save(f'{sys.argv[1]}.{end}')\n"
        "cg.step_through(J).save(sys.argv[1] + '.html')"
    )
    for seed in "12":
        settings = {
            "PATH": "",
            "PYTHONPATH": os.pathsep.join(sys.path),
            "PYTHONHASHSEED": seed,
        }
        command = [sys.executable, "-c", script, tmp_path / seed]
        result = subprocess.run(command, env=os.environ | settings, capture_output=True)
        assert (result.returncode, result.stderr) == (0, b"")  # not even a warning about fonts
    for end, start in {"png": b"\x89PNG", "pdf": b"%PDF", "dot": b"digraph"}.items():
        assert (tmp_path / f"1.{end}").read_bytes().startswith(start)
    for end in ("svg", "html"):
        assert (tmp_path / f"1.{end}").read_bytes() == (tmp_path / f"2.{end}").read_bytes()


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "disk full")

    target = tmp_path / "old.svg"
    target.write_text("old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="disk full"):
        cg.draw(fan_out()).save(target)
    with pytest.raises(ValueError, match=".svg"):
        cg.draw(fan_out()).save(tmp_path / "new.jpg")
    assert target.read_text() == "old" and list(tmp_path.iterdir()) == [target]


def test_overwriting_keeps_the_permissions(tmp_path):
    target = cg.draw(fan_out()).save(tmp_path / "mine.svg")
    target.chmod(0o600)
    assert cg.draw(fan_out()).save(target).stat().st_mode & 0o777 == 0o600


def test_bad_losses():
    with pytest.raises(ValueError, match="one number"):
        cg.draw(cg.Parameter([1, 2]) * 2)
    with pytest.raises(ValueError, match="cg.Parameter"):
        cg.draw(cg.Tensor(1) * 2)


def test_the_network_diagram_holds_the_engines_numbers():
    model, x, y = first_row()
    found = set(texts(cg.draw_network(model, x[0], y[0], nn.half_mse).svg()))
    assert model.hidden.w.grad is None
    nn.half_mse(model(x), y).backward()
    numbers = [x for p in model.parameters() for x in [*p.data.flat, *p.grad.flat] if abs(x) > 1e-4]
    assert {f"{x:.4g}" for x in numbers} | {"bias: 1", f"δ = {model.output.b.grad[0]:.4g}"} <= found
    assert not any("δ" in text for text in texts(cg.draw_network(model, x).svg()))


@pytest.mark.parametrize("layer", [lambda w, x: w @ x.T, lambda w, x: x @ w.T])
def test_weights_in_the_other_convention_land_on_the_right_links(layer):
    model = nn.Module()
    model.w = cg.Parameter([[1, 2], [3, 4]])
    model.forward = lambda x: layer(model.w, x)
    found = texts(cg.draw_network(model, [5, 6], names=True).svg())
    # The links of the first input come first.
    assert [x for x in found if x.startswith("w[")][:2] == ["w[0, 0] = 1", "w[1, 0] = 3"]


def test_the_network_diagram_takes_an_image_and_shows_targets_and_names():
    model = nn.Sequential(nn.Flatten(), nn.Linear(4, 3, rng=0))
    for image in (np.ones((2, 2)), np.ones((1, 1, 2, 2))):
        found = texts(cg.draw_network(model, image, 2, names=True).svg())
        assert [found[n + 1] for n, x in enumerate(found) if x == "target"] == ["0", "0", "1"]
        assert f"W₁[3, 1] = {model[1].w.data[3, 1]:.4g}" in found


def test_wide_layers_are_elided_and_other_models_refused():
    model = nn.Sequential(nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 10))
    assert {"780 more", "256 relu"} <= set(
        texts(cg.draw_network(model, np.ones(784), 3, nn.cross_entropy).svg())
    )
    with pytest.raises(ValueError, match=r"x\[:1\]"):
        cg.draw_network(model, np.ones((2, 784)))
    inner = nn.Linear(2, 2)
    with pytest.raises(ValueError, match="cg.draw"):
        cg.draw_network(nn.Sequential(lambda x: x + inner(x)), [1, 2])
