"""What a learner's program finds around it while it is checked.

It gets seeded random numbers, no arguments, empty input and no screen. Its own modules report to
the Script as it does. All of this is undone afterwards.
"""

import __future__

import ast
import builtins
import importlib
import io
import os
import random
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial, wraps
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType, SimpleNamespace

import numpy as np

from ...tracing.absent import Absent
from ...tracing.scratch import protected_files, redirect_pytorch, set_attributes
from ...usercode.lines import Line, is_users, original_path, running_lines
from ...usercode.reach import Snapshot
from ..reading.source import Source, detached, enclosing
from .reporting import Reporting
from .script import Script
from .shell import Shell

DISPLAYS = ("matplotlib", "mpl_toolkits", "seaborn", "pylab", "IPython")
MAX_COPIES = 300  # of the files and folders in the working folder
MAX_ANSWERS = 100  # to input(), as a program may ask until it likes the answer
# Each statement of a file is compiled alone, so none would see a `from __future__` before it.
_FLAGS = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT | __future__.annotations.compiler_flag


class Environment:
    """Runs a learner's code.

    Attributes:
        sources: Each file or other text that has been run, by its name.
        modules: The learner's own modules that have been imported.
        notes: What was done for the program, in sentences for the report.
        skipped: The lines that would have run another script in a process of its own.
    """

    def __init__(self, script: Script) -> None:
        self.script = script
        self.main = ModuleType("__main__")
        self.sources: dict[str, Source] = {}
        self.modules: dict[str, ModuleType] = {}
        self.notes: list[str] = []
        self.skipped: set[Line] = set()
        self._undo = ExitStack()

    def syntax(self) -> dict[ast.AST, str]:
        """Each node of the sources' syntax trees, with its file."""
        return {node: file for file, source in self.sources.items() for node in source.nodes}

    @contextmanager
    def entered(self, file: Path, folder: str | os.PathLike) -> Iterator[None]:
        self.main.__file__ = str(file)
        real_code = SourceFileLoader.get_code
        with protected_files(folder, MAX_COPIES), self._undo as stack:
            screen = open(os.devnull, "w", encoding="utf-8")  # noqa: SIM115
            # Each of these puts back a setting that the program may change.
            settings = warnings.catch_warnings(action="ignore"), np.errstate(), np.printoptions()
            for context in (screen, Snapshot({}).borrowed(), *settings):
                stack.enter_context(context)
            stack.callback(sys.modules.update, __main__=sys.modules["__main__"])
            stack.callback(self._forget_modules)
            sys.modules["__main__"] = self.main
            set_attributes(
                stack,
                sys,
                stdout=screen,
                stderr=screen,
                stdin=io.StringIO(),
                argv=[str(file)],
                path=[os.getcwd(), str(file.parent), str(original_path(".")), *sys.path],
            )
            set_attributes(stack, time, sleep=lambda seconds: None)
            set_attributes(stack, os, system=Shell(self).system)
            set_attributes(
                stack,
                builtins,
                input=self._input,
                display=print,
                get_ipython=lambda: Shell(self),
                __import__=partial(self._import, builtins.__import__),
            )
            set_attributes(
                stack, SourceFileLoader, get_code=lambda *a: self._get_code(real_code, *a)
            )
            _seed_random_numbers(stack)
            importlib.invalidate_caches()
            yield

    def _forget_modules(self) -> None:
        for name in self.modules:  # a folder with no __init__.py is a module too, without code
            sys.modules.pop(name, None)
            sys.modules.pop(name.partition(".")[0], None)

    def code_of(self, source: Source, module: ModuleType, part: ast.stmt | None = None) -> CodeType:
        """The code of `source`, or of one of its statements, to be run in `module`."""
        self.sources[source.file] = source
        vars(module)["__script__"] = self.script
        tree = ast.Module(detached([part] if part else source.tree.body), [])
        return compile(Reporting(source.file).visit(tree), source.file, "exec", _FLAGS)

    def run(self, source: Source, part: ast.stmt | None = None) -> None:
        """Run `source`, or one of its statements, as the main program."""
        if coroutine := eval(self.code_of(source, self.main, part), vars(self.main)):
            import asyncio

            asyncio.run(coroutine)

    def _get_code(self, real: Callable, loader: SourceFileLoader, name: str) -> CodeType:
        if not is_users({"__name__": name, "__file__": loader.path}):
            return real(loader, name)
        self.modules[name] = sys.modules.get(name) or ModuleType(name)
        return self.code_of(Source.read(original_path(loader.path)), self.modules[name])

    def _import(
        self,
        real: Callable,
        name: str,
        globals: dict | None = None,
        locals: dict | None = None,
        fromlist: tuple[str, ...] | None = (),
        level: int = 0,
    ) -> object:
        if "__script__" not in (globals or ()):
            return real(name, globals, locals, fromlist, level)
        package = name.partition(".")[0]
        if package in DISPLAYS:
            return _display(partial(real, name, fromlist=fromlist), fromlist)
        # A path such as ".." leads into the scratch folder, which has only modules just written.
        sys.path += {str(original_path(path)) for path in sys.path} - {*sys.path}
        try:
            if package == "tqdm" and "tqdm.notebook" not in sys.modules:
                self._use_plain_progress_bars()
            module = real(name, globals, locals, fromlist, level)
            if package == "torch":
                redirect_pytorch(self._undo)
            for part in {*(fromlist or ())} - {"*"}:
                if not hasattr(module, part):
                    raise ImportError(f"{name} has no {part}", name=f"{name}.{part}")
            return module
        except ImportError as error:
            line = running_lines()[0]
            statements = Source.of(line.file).found(line.number, (ast.Import, ast.ImportFrom))
            if any(x.handlers for node in statements for x in enclosing(node, ast.Try)):
                raise  # the program has its own answer
            self.notes.append(
                f"The program imports {error.name or name}, which is not installed, so I went on "
                "without it. If the training needs it, install it, put it beside this file, or "
                "give its folder with --cwd."
            )
            return Absent(error)

    def _use_plain_progress_bars(self) -> None:
        """Those for notebooks need ipywidgets, which Colab has and this machine may not."""
        tqdm, plain = importlib.import_module("tqdm"), ModuleType("tqdm.notebook")
        vars(plain).update(tqdm=tqdm.tqdm, tqdm_notebook=tqdm.tqdm)
        vars(plain).update(trange=tqdm.trange, tnrange=tqdm.trange)
        set_attributes(self._undo, tqdm, notebook=plain)
        sys.modules[plain.__name__] = plain
        self._undo.callback(sys.modules.pop, plain.__name__)

    def _input(self, prompt: object = "") -> str:
        self.notes.append(
            f"{running_lines()[0].place} asks for input, so I gave it an empty line. If the "
            "training needs an answer, put a value in the place of input()."
        )
        if len(self.notes) > MAX_ANSWERS and not self.script.last_tick:
            raise EOFError("there is no more input")
        return ""


def _seed_random_numbers(undo: ExitStack) -> None:
    """A program that sets no seed gets the same report each time."""
    random.seed(0)
    np.random.seed(0)
    fresh, seeds = np.random.default_rng, np.random.RandomState(0)

    @wraps(fresh)
    def default_rng(seed: int | None = None) -> np.random.Generator:
        return fresh(seeds.randint(2**31) if seed is None else seed)

    set_attributes(undo, np.random, default_rng=default_rng)


def _display(load: Callable[[], ModuleType], names: tuple[str, ...] | None) -> object:
    """What stands for a module that only shows things."""
    if names == ("get_ipython",):
        return builtins
    if names != ("*",):
        return Absent()
    # `from pylab import *` brings NumPy's functions too.
    module = SimpleNamespace(**vars(load()))
    for name, x in vars(module).items():
        if "matplotlib" in str(getattr(x, "__module__", "")):
            setattr(module, name, Absent())
    return module
