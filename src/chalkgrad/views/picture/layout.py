"""A diagram as a Graphviz graph: the chain of values in a row, with weights above and below it.

The parts of the SVG have ids, by which a page can hide them or light them up:

    box3                        a card
    box3-value, box3-gradient   the numbers of its value, and those of its gradient with its notes
    arrow5                      a link's label, if it has one
    arrow5-line0, arrow5-line1  its lines
    arrow5-rule                 its rule: on its label, or that of the box it is first to reach
    arrow5-numbers              upstream × local = contribution, on its label

On a card that holds several boxes, the parts of each box have the same ids.
"""

from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import graphviz
import numpy as np

from .diagram import Card, Link
from .labels import Labels
from .markup import (
    BLUE,
    FAINT,
    ORANGE,
    PADDING,
    PALE_BLUE,
    PALE_ORANGE,
    RED,
    bold,
    gap,
    label,
    stack,
    text,
)
from .render import Picture, empty_graph

TITLE_SIZE = 16
MAX_WEIGHTS_ABOVE = 5
MAX_COLUMNS = 12  # more never fit across a slide
MAX_CURVED_LINKS = 60  # Graphviz has no time limit, and curves among many links take minutes
FRAMES = {  # of a card, by its most important note
    "wrong": {"color": RED, "penwidth": "2.5"},
    "suspect": {"color": RED, "penwidth": "2", "style": "rounded,filled,dashed"},
}


class Layout(Labels):
    """Places the labels of a diagram."""

    def text_size(self) -> float:
        """In pixels, when it runs across a slide. It is 0 if it is not worth laying out."""
        diagram = self.diagram
        if diagram.cards[-1].column > MAX_COLUMNS or len(diagram.links) > MAX_CURVED_LINKS:
            return 0
        return self.changed(direction="across").picture().text_size()

    def changed(self, **options: Any) -> "Layout":
        return replace(self, options=replace(self.options, **options))

    def picture(self, shown: Container[str] = ()) -> Picture:
        """Draw it all, or else just the cards with these ids, and the links between them."""
        options, cards = self.options, [x for x in self.diagram.cards if not shown or x.id in shown]
        links = [x for x in self.diagram.links if x.source in cards and x.consumer in cards]
        graph = empty_graph(rankdir="LR" if self.is_across else "TB", ranksep="0.27")
        if len(links) > MAX_CURVED_LINKS:
            graph.attr(nslimit="1", splines="polyline")
        self.add_cards(graph, cards)
        for link in links:
            (self.add_labelled if self.plan.is_spelled_out else self.add_link)(graph, link)
        # Graphviz has one label for a graph, so the legend goes where the heading is.
        title = text(bold(str(options.title or "")), wrap=80, size=TITLE_SIZE)
        heading = stack(title, text(options.score, size=TITLE_SIZE))
        words = label(heading, gap(8), self.legend("".join(graph.body)), gap(8), options.caption)
        graph.attr(label=words, labelloc="t" if heading.html else "b")
        return Picture(graph, self.plan, options.is_sheet)

    def main_input(self, card: Card) -> Link | None:
        """The link that continues a row. It comes from the column before, and a row never forks."""
        if self.is_across and not self.plan.is_spelled_out:
            for link in card.inputs:
                source = link.source
                onward = [x for x in source.consumers if x.consumer.column == source.column + 1]
                if onward[:1] == [link] and not source.is_weight:
                    return link
        return None

    def add_cards(self, graph: graphviz.Digraph, cards: Sequence[Card]) -> None:
        """Cards in one row have parts of one height, so that they line up."""
        parts = {x: [self.forward(x), self.backward(x), self.notes(x)] for x in cards}
        rows = defaultdict[Card, list[Card]](list)
        for card in cards:
            if link := self.main_input(card):
                rows[card] = rows[link.source]
            rows[card].append(card)
        for card in cards:
            forward, backward, notes = (
                stack(part, gap(max(parts[x][n].height for x in rows[card]) - part.height))
                for n, part in enumerate(parts[card])
            )
            forward = stack(forward, padding=PADDING, port="forward")
            backward = stack(
                backward, padding=PADDING, port="backward", bgcolor=PALE_ORANGE, style="rounded"
            )
            self.add_card(graph, card, label(forward, backward, notes))

    def add_card(self, graph: graphviz.Digraph, card: Card, words: str, **look: str) -> None:
        for note in self.notes_on(card)[:1]:
            look |= FRAMES.get(note.status, {})
        fill = PALE_BLUE if card.is_weight else "white"
        graph.node(card.id, words, id=card.id, fillcolor=fill, **look)

    def add_link(self, graph: graphviz.Digraph, link: Link) -> None:
        """Edges run from source to consumer, so that the loss comes last."""
        source, consumer = link.source, link.consumer
        weights = [x for x in consumer.inputs if _stands_above(x.source)]
        is_below = link in weights[1:]  # an edge from the consumer puts a weight below it
        ends = (consumer.id, source.id) if is_below else (source.id, consumer.id)
        direction = "back" if is_below == self.diagram.record.is_forward else "forward"
        line = self.line(link) | {"id": f"{link.id}-line0", "dir": direction}
        if link in weights:
            with graph.subgraph(graph_attr={"rank": "same"}) as column:
                column.edge(*ends, **line)
        elif link is self.main_input(consumer):
            forward = {"id": f"{link.id}-line1", "color": BLUE}
            for port, look in [("forward", forward), ("backward", line)]:
                graph.edge(f"{source.id}:{port}:e", f"{consumer.id}:{port}:w", weight="10", **look)
        else:  # other weights stand level with the first card that uses them
            is_first_use = source.is_weight and link is source.consumers[-1]
            graph.edge(*ends, weight="8" if is_first_use else "1", **line)

    def add_labelled(self, graph: graphviz.Digraph, link: Link) -> None:
        """The label is a node that the arrow runs through, so it cannot be taken for another's."""
        look = {"fillcolor": PALE_ORANGE, "penwidth": "0", "margin": "0.08,0.04"}
        graph.node(link.id, label(self.working(link)), id=link.id, **look)
        ports = "we" if self.is_across else "ns"
        add_halves(graph, link, ports, self.diagram.record.is_forward, **self.line(link))

    def line(self, link: Link) -> dict[str, str]:
        """A line is thicker for a larger gradient, dotted for none, and red where it is wrong."""
        if self.is_wrong(link):
            return {"color": RED, "penwidth": "4"}
        colour = FAINT if f"{link.id}-line0" in self.options.hidden else ORANGE
        if self.options.blank:
            return {"color": colour}
        if link not in self.log_sizes:
            return {"color": colour, "style": "dotted"}
        sizes = self.log_sizes.values()
        drop = (max(sizes) - self.log_sizes[link]) / max(max(sizes) - min(sizes), 3)
        return {"color": colour, "penwidth": f"{3 - 2.5 * drop:.2f}"}

    @cached_property
    def log_sizes(self) -> dict[Link, float]:
        """The largest number on each link that carries any, as a power of ten. NaN is not 0."""
        sizes = {
            link: max(np.nan_to_num(abs(x.contribution), nan=1).max(initial=0) for x in link.arrows)
            for link in self.diagram.links
        }
        return {link: np.log10(size) for link, size in sizes.items() if size}

    def is_wrong(self, link: Link) -> bool:
        return any(
            note.status == "wrong"
            for arrow in link.arrows
            for note in self.options.notes.get(arrow.end, ())
        )


def add_halves(
    graph: graphviz.Digraph, link: Link, ports: Sequence[str], is_forward: bool, **line: str
) -> None:
    """The lines to and from a link's label, which they meet at these two ports."""
    first, second = ("none", "forward") if is_forward else ("back", "none")
    pull = "1" if link.source.is_weight else "6"
    start, end = (f"{link.id}:{port}" for port in ports)
    graph.edge(link.source.id, start, id=f"{link.id}-line0", dir=first, weight="16", **line)
    graph.edge(end, link.consumer.id, id=f"{link.id}-line1", dir=second, weight=pull, **line)


def _stands_above(card: Card) -> bool:
    """Weights share the column of the one card that uses them, unless they are too many."""
    return card.is_weight and len(card.consumers) == 1 and len(card.boxes) <= MAX_WEIGHTS_ABOVE
