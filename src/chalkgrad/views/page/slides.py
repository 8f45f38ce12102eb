"""A step of a page as a 16:9 slide."""

import numpy as np

from ..picture.layout import Layout
from ..picture.markup import YELLOW, gap, stack, text
from ..picture.planning import COMFORTABLE, LEGIBLE
from ..picture.render import Picture
from .steps import PageStep

SLIDE, CAPTION_WIDTH, CAPTION_HEIGHT = np.array([960, 540]), 560, 64  # points


def slide_of(layout: Layout, step: PageStep, hidden: list[str], lines: list[str]) -> Picture:
    """The picture without its `hidden` parts, with the step lit and with a caption."""
    words = stack(*(text(line, wrap=70) for line in lines))
    # Captions of one size keep the picture still from one slide to the next.
    caption = stack(words, gap(max(CAPTION_HEIGHT - words.height, 0)), width=CAPTION_WIDTH)
    picture = _legible_picture(layout.changed(hidden=hidden, caption=caption), step.parts)
    for id in step.parts[:2]:
        has_node = id.startswith("box") or layout.plan.is_spelled_out
        if has_node and step.equations:
            picture.graph.node(id, fillcolor=YELLOW)
    picture.graph.attr(viewport=picture.viewport(SLIDE, margins=0))
    return picture


def _legible_picture(layout: Layout, parts: list[str]) -> Picture:
    """The whole picture, or else a step's parts and their neighbours, or else those parts alone."""
    if (whole := layout.picture()).text_size() >= LEGIBLE:
        return whole
    ends = ([link.source.id, link.consumer.id] for link in layout.diagram.links)
    close_up = layout.picture(parts + [id for pair in ends if parts[-1] in pair for id in pair])
    return close_up if close_up.text_size() >= COMFORTABLE else layout.picture(parts)
