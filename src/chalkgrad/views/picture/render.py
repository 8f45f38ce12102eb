"""A Graphviz graph as a file, or in a notebook."""

import base64
import html
import os
import re
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

import graphviz
import numpy as np

from ...arrays import Array
from ...usercode.saving import save_whole
from .markup import FAINT, FONT, TEXT_SIZE
from .options import Plan

SLIDE = 1280, 720  # pixels
A4, PAPER_MARGINS = np.array([595, 842]), 56  # points
MAX_ZOOM = 1.6
_LOWERED = r'dy="3" font-size="9.5px"\1 dy="-3"'

_lock = threading.Lock()  # Graphviz keeps its state in global variables


def run_graphviz(source: str, format: str) -> bytes:
    """Lay out DOT text and render it. No other function touches the Graphviz library.

    The text names its own layout engine, in the graph's `layout` attribute.
    """
    import pygraphviz

    with _lock, _fonts(), closing(pygraphviz.AGraph(string=source)) as graph:
        return graph.draw(format=format, prog="dot")


def empty_graph(**settings: str) -> graphviz.Digraph:
    graph = graphviz.Digraph(graph_attr=settings, edge_attr={"arrowsize": "0.7"})
    font = {"fontname": FONT, "fontsize": str(TEXT_SIZE)}
    graph.graph_attr.update(font, pad="0.14")
    graph.node_attr.update(font, shape="box", style="rounded,filled", color=FAINT, margin="0.02")
    return graph


@dataclass(eq=False)
class Picture:
    """A drawing, which shows itself in a notebook.

    Attributes:
        graph: A `graphviz.Digraph`. Changes to it, such as its `engine` or `dpi`, take effect.
        plan: What `draw` chose so that it fits a slide.
        is_sheet: Whether its PDF is one page of A4, as a worksheet's is.

    Examples:
        >>> import chalkgrad as cg
        >>> picture = cg.draw(lambda w: w**2, {"w": 3})
        >>> picture.graph.attr(bgcolor="ivory")
        >>> 'fill="ivory"' in picture.svg()
        True
    """

    graph: graphviz.Digraph
    plan: Plan | None = None
    is_sheet: bool = False

    def svg(self) -> str:
        """An <svg> element, ready to go into a page."""
        return _svg(self._source())

    def save(self, path: str | os.PathLike) -> Path:
        """Write a .svg, .png, .pdf or .dot file, and return its path."""
        suffix = Path(path).suffix.lower()
        writers = {
            ".svg": lambda: self.svg().encode(),
            ".png": self._repr_png_,
            ".pdf": self._pdf,
            ".dot": self._source().encode,
        }
        if suffix not in writers:
            raise ValueError(f"cannot save {str(path)!r}: end it in .svg, .png, .pdf or .dot.")
        return save_whole(path, writers[suffix]())

    def text_size(self) -> float:
        """The height of its text in pixels, when it is fitted to a slide of 1280×720."""
        return TEXT_SIZE * min(SLIDE / self._size())

    def _size(self) -> Array:
        """Its width and height, in points."""
        return np.array(re.findall(r'"(\d+)pt"', self.svg())[:2], float)

    def viewport(self, paper: Array, margins: float) -> str:
        """Graphviz's setting that fits the picture to a page of this size, in points."""
        zoom = min(*(paper - margins) / self._size(), MAX_ZOOM)
        return f"{paper[0]},{paper[1]},{zoom}"

    def _pdf(self) -> bytes:
        if not self.is_sheet:
            return run_graphviz(self._source(), "pdf")
        width, height = self._size()
        viewport = self.viewport(A4 if width < height else A4[::-1], PAPER_MARGINS)
        return run_graphviz(self._source(viewport=viewport, dpi="72", margin="0"), "pdf")

    def _source(self, **defaults: str) -> str:
        graph = self.graph.copy()
        graph.graph_attr = {"layout": graph.engine} | defaults | graph.graph_attr
        return graph.source

    def _repr_html_(self) -> str:
        """JupyterLab would cut an SVG off. This shrinks to the window, as far as it can be read."""
        data = base64.b64encode(self.svg().encode()).decode()
        size = "max-width: 100%; max-height: 600px"  # all that an untrusted notebook keeps
        size += f"; max-height: max(100vh - 150px, {self._size()[1] * 0.75}px)"
        return f'<img alt="A diagram" style="{size}" src="data:image/svg+xml;base64,{data}">'

    _repr_svg_ = svg

    def _repr_png_(self) -> bytes:
        """For viewers that show no SVG. Over 60 inches would exhaust memory."""
        return run_graphviz(self._source(dpi="144", size="60,60"), "png")

    def __repr__(self) -> str:
        return "<Picture: .save() it as .svg, .png, .pdf or .dot>"


@lru_cache(maxsize=32)  # `draw` has rendered a picture already, to see whether it is legible
def _svg(source: str) -> str:
    svg = run_graphviz(source, "svg").decode()
    svg = re.sub(r"(?s)^.*?(?=<svg)|<title>.*?</title>|</?a\b[^>]*>", "", svg)  # and no tooltips
    # A browser sets text a little wider than Graphviz measured it.
    font = f'"{FONT},Verdana,sans-serif" letter-spacing="-0.15"'
    svg = svg.replace('<g id="a_', '<g id="').replace(f'"{FONT}"', font)
    svg = re.sub(r"(?s)<!--.*?-->\n", "", svg).replace("&#45;", "-")  # only a comment forbids "--"
    return re.sub(r'(<text [^>]*( y="[^"]*")).*\n(?:<text [^>]*\2.*\n)+', _as_one_text, svg)


def _as_one_text(line: re.Match) -> str:
    """Graphviz places each bold or plain run on its own. A browser's font may have other widths."""
    runs = re.sub(r'<text [^>]* y="[^"]*"(.*)</text>\n', r"<tspan\1</tspan>", line[0])
    # Not every browser knows baseline-shift. A subscript is never last, as its bracket follows.
    runs = re.sub(r'baseline-shift="sub" font-size="[\d.]+"(.*?<tspan)', _LOWERED, runs)
    return f"{line[1]}>{runs}</text>\n"


@contextmanager
def _fonts() -> Iterator[None]:
    """Graphviz measures text in matplotlib's DejaVu Sans, so it needs no font on the machine."""
    settings = _font_settings()[1]
    before = {key: os.environ[key] for key in settings if key in os.environ}
    os.environ.update(settings)
    try:
        yield
    finally:
        for key in settings:
            del os.environ[key]
        os.environ.update(before)


@cache
def _font_settings() -> tuple[tempfile.TemporaryDirectory, dict[str, str]]:
    from matplotlib import get_cachedir, get_data_path

    folder, memo = tempfile.TemporaryDirectory(), get_cachedir()
    places = [
        f"{get_data_path()}/fonts/ttf",
        os.path.expanduser("~/.local/share/fonts"),
        "/usr/share/fonts",
        "/usr/local/share/fonts",
        "/System/Library/Fonts",
        "WINDOWSFONTDIR",
    ]
    entries = "".join(f"<dir>{html.escape(place)}</dir>" for place in places)
    file = f"{folder.name}/fonts.conf"
    entries += (
        f"<cachedir>{html.escape(memo)}/fontconfig</cachedir>"
        "<alias><family>Courier</family><prefer><family>DejaVu Sans Mono</family></prefer></alias>"
    )
    Path(file).write_text(f"<fontconfig>{entries}</fontconfig>", "utf-8")
    if sys.platform != "linux":
        return folder, {"FONTCONFIG_FILE": file}
    # The wheel's old Fontconfig would also read the system's sample settings, and warn of what is
    # too new in them. So it gets a root of its own, which links to these places alone.
    for place in filter(os.path.isabs, [*places, memo, file]):
        link = Path(folder.name + place)
        os.makedirs(link.parent, exist_ok=True)
        link.symlink_to(place)
    return folder, {"FONTCONFIG_FILE": file, "FONTCONFIG_SYSROOT": folder.name}
