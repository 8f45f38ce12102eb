"""The gate diagram of lecture courses: each wire has its value above, and its gradient below."""

import ast
import re
from collections.abc import Sequence
from dataclasses import replace
from string import ascii_lowercase

import graphviz
import numpy as np

from ...arrays import Array, Node
from ...record import Box, Record
from ...record.formula import name, number
from ...record.printing import text as printed
from .diagram import Card, Link
from .layout import Layout, add_halves
from .markup import BLUE, GREY, ORANGE, RED, Cell, label, text
from .options import Options


def gate_by_gate(record: Record, options: Options) -> Record:
    """A record with a box for every operation. The notes in `options` move to its boxes."""
    gates = Record(record.run, merges_steps=False)
    same = dict(zip(record.copies.values(), gates.copies.values()))
    options.notes = {gates.box_of[same[box.node]]: notes for box, notes in options.notes.items()}
    return gates


class Circuit(Layout):
    """Each card is a gate, and each link's label is a stretch of wire."""

    def number(self, x: Array | float, is_asked: object = False) -> str:
        """`digits` counts decimals here, unless they would hide the number."""
        x, count = np.asarray(x).item() + 0.0, self.options.digits or 2
        if is_asked or not (x == 0 or 10**-count <= abs(x) < 1e5):
            return super().number(x, is_asked)
        return f"{x:.{count}f}"

    def add_cards(self, graph: graphviz.Digraph, cards: Sequence[Card]) -> None:
        for card in cards:
            [box] = card.boxes
            sign, shape = (_gate(box), "ellipse") if box.node.op else (box.name, "box")
            rows = [text(sign)]
            if len(box.uses) > 1 and box.is_number and not box.record.is_forward:
                # Where a wire branches, the gradients add up.
                rows.append(self.numbers(box.gradient, ORANGE, self.options.blank, "Σ "))
            self.add_card(graph, card, label(*rows, self.notes(card)), shape=shape, width="0.5")
        self._add_wire(graph, "result", box, box.gradient)
        graph.edge(card.id, "result:wire:w", color=GREY, dir="none")

    def add_labelled(self, graph: graphviz.Digraph, link: Link) -> None:
        [arrow] = link.arrows
        box, gate = arrow.source, arrow.consumer
        gradient = box.gradient if box.record.is_forward else arrow.contribution
        letter = f"{_letters(gate)[box.node]} = " if re.search(r"\bb\b", _gate(gate)) else ""
        self._add_wire(graph, link.id, box, gradient, letter)
        colour = RED if self.is_wrong(link) else GREY
        add_halves(graph, link, ["wire:w", "wire:e"], is_forward=True, color=colour)

    def _add_wire(
        self, graph: graphviz.Digraph, id: str, box: Box, gradient: Array, letter: str = ""
    ) -> None:
        above = self.numbers(box.value, BLUE, self.options.blank and box.node.op, letter)
        wire = Cell(f'<td port="wire" height="1" bgcolor="{GREY}"></td>')
        below = self.numbers(gradient, ORANGE, self.options.blank)
        graph.node(id, label(above, wire, below), id=id, shape="plain", style="")


def _letters(gate: Box) -> dict[Node, str]:
    wires = dict.fromkeys(x for x in gate.node.inputs if x in gate.record.box_of)
    return dict(zip(wires, "x" if len(wires) == 1 else ascii_lowercase))


def _gate(box: Box) -> str:
    """An operation, in as few signs as will do: ×, +1, exp, 1/x or a - b."""
    letters = {x: name(letter) for x, letter in _letters(box).items()}
    # A constant has no wire to show its value, and its name could be taken for a wire's letter.
    numbers = {x: number(float(x.value)) for x in box.node.inputs if not x.shape}
    writer = box.record.writer
    copies = {x: copy for x, copy in writer.copies.items() if x not in numbers}
    writer = replace(writer, symbols=writer.symbols | numbers | letters, copies=copies)
    match formula := writer.forward(box.node):
        case ast.UnaryOp(ast.USub(), _):
            return "×-1"
        case ast.BinOp(_, ast.Add() | ast.Mult() as op, _):
            constants = [printed(writer.mention(x)) for x in box.node.inputs if x not in letters]
            return ("+" if isinstance(op, ast.Add) else "×") + "".join(constants)
        case ast.Call(function, [_], []):
            return printed(function)
    return printed(formula)
