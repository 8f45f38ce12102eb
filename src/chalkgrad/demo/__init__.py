"""The main job: train both tutorial networks, draw their backward passes, check their gradients."""

from pathlib import Path

from . import forecaster, neuron
from .lesson import Lesson


def run(folder: Path, epochs: int | None = None) -> None:
    lesson = Lesson(folder)
    neuron.present(lesson)
    forecaster.present(lesson, epochs)
    print(f"\nOpen {lesson.save()}")
