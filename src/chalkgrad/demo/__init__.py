"""The main job: train both tutorial networks, draw their backward passes, check their gradients."""

from pathlib import Path

from . import forecaster, neuron
from .site import Site


def run(folder: Path, epochs: int | None = None) -> None:
    site = Site(folder)
    neuron.present(site)
    forecaster.present(site, epochs)
    print(f"\nOpen {site.save()}")
