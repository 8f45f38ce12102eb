"""What `get_ipython()` returns during a check: it carries out or skips a notebook's magics."""

import importlib
import os
import re
import sys
from contextlib import suppress
from typing import TYPE_CHECKING

from ...tracing.absent import Absent
from ...usercode.attempts import Attempt
from ...usercode.lines import original_path, running_lines
from ..reading.source import Source

if TYPE_CHECKING:
    from .environment import Environment

_RUN_AS_PYTHON = ("time", "timeit", "capture", "prun", "python")
_RUNS_A_SCRIPT = re.compile(r"(python|executable).*(\.py\b| -m +(?!pip))")


class Shell:
    """It has the methods of IPython's shell that the code of a notebook calls."""

    def __init__(self, environment: "Environment") -> None:
        self.environment = environment

    def run_line_magic(self, name: str, line: str) -> Absent:
        """Of IPython's magics, only these can change what a program computes."""
        if name == "time":
            self.run_cell_magic("time", "", line)
        elif name == "pylab":
            self.run_cell_magic("time", "", "from pylab import *")
        elif name == "run":
            file = self._words(line)[0]
            path = original_path(file)
            self.environment.run(Source.read(path if path.suffix else path.with_suffix(".py")))
        elif name == "cd":
            with suppress(OSError):  # as in Jupyter, which only prints the error
                os.chdir(os.path.expanduser(" ".join(self._words(line)) or "~"))
                sys.path.insert(0, os.getcwd())
        else:
            self.system(line)
        return Absent()

    def _words(self, line: str) -> list[str]:
        """A magic's arguments without its options. `$name` and `{expression}` are filled in."""

        def value_of(field: re.Match) -> str:
            with Attempt(SyntaxError):  # IPython leaves a field that fails as it is
                return str(eval(field[1] or field[2], vars(self.environment.main)))
            return field[0]

        line = re.sub(r"\$([\w.]+)|\{(.+?)\}", value_of, line)
        # Only a backslash before a space is an escape. Any other is part of a Windows path.
        words = re.findall(r""""(.*?)"|'(.*?)'|((?:\\ |\S)+)""", line)
        paths = ["".join(word).replace("\\ ", " ") for word in words]
        return [path for path in paths if not path.startswith("-")]

    def run_cell_magic(self, name: str, line: str, cell: str) -> None:
        if name in ("writefile", "file"):
            mode = "a" if {"-a", "--append"} & set(line.split()) else "w"
            with open(" ".join(self._words(line)), mode, encoding="utf-8") as written:
                written.write(cell + "\n")
            importlib.invalidate_caches()
        elif name in _RUN_AS_PYTHON:  # an exported notebook has the code as text
            self.environment.run(Source.from_text(f"the cell at {running_lines()[0].place}", cell))
        else:
            self.system(cell)

    def system(self, command: str) -> int:
        """Skip a shell command. If it runs a script, that may train a model which I cannot see."""
        if _RUNS_A_SCRIPT.search(str(command)):
            self.environment.skipped.add(line := running_lines()[0])
            self.environment.notes.append(
                f"I skipped the command at {line.place}, as a check starts no other process. Check "
                "that script by itself, or run it with %run."
            )
        return 0

    magic = getoutput = Absent()  # `magic` is in exports by old versions of Jupyter
