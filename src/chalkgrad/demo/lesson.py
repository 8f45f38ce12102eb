"""The demo's folder. The lesson is in index.html, and this fills in its numbers and pictures."""

import html
import io
from collections.abc import Callable, Sequence
from importlib.resources import files
from pathlib import Path
from string import Template

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .. import draw, step_through
from ..arrays import Value
from ..checking import Report
from ..nn import Module
from ..record.printing import aligned
from ..train.plotting import style_axes
from ..usercode.saving import save_whole
from ..views.picture.render import Picture

PHONE_LINE = 44  # characters


class Lesson:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.texts: dict[str, str] = {}
        self.figures: dict[str, Figure] = {}

    def say(self, **texts: object) -> None:
        """Print each text, and keep it for the place in the page that has its name."""
        for name, text in texts.items():
            print(f"\n{text}", flush=True)
            on_page = text.text(width=PHONE_LINE) if isinstance(text, Report) else str(text)
            self.texts[name] = html.escape(on_page)

    def picture(self, name: str, draw: Callable[..., Picture], *arguments: object) -> None:
        """One for a wide screen, and one for a phone."""
        draw(*arguments).save(self.folder / f"{name}.svg")
        draw(*arguments, direction="down").save(self.folder / f"{name}-narrow.svg")

    def first_step(self, name: str, loss: Callable[[], Value], model: Module, lr: float) -> None:
        """The backward pass before any training, as a picture and then a step at a time."""
        self.picture(f"{name}-backward", draw, loss, model)
        step_through(loss, model, lr=lr).save(self.folder / f"{name}-steps.html")

    def axes(self, name: str, **settings: str) -> Axes:
        """Each plot is as wide as a phone, and a larger screen sets them side by side."""
        self.figures[name] = Figure(figsize=(4, 3.3), layout="constrained")
        axes = self.figures[name].subplots()
        style_axes(axes, **settings)
        return axes

    def save(self) -> Path:
        for name, figure in self.figures.items():
            figure.savefig(image := io.BytesIO(), format="png", dpi=200)
            save_whole(self.folder / f"{name}.png", image.getvalue())
        page = Template((files(__package__) / "index.html").read_text("utf-8"))
        return save_whole(self.folder / "index.html", page.substitute(self.texts).encode())


def table(*rows: Sequence[str]) -> str:
    return "\n".join(aligned(rows))
