"""Keeping the user's code from changing a file that it opens while a view or a check runs it.

Inside `protected_files()`, the working folder is a scratch copy of the real one. Python's file
functions write to the scratch folder whatever the path, and read from it what they have written.
An audit hook refuses what goes around those functions, and refuses to start other programs.
"""

import builtins
import glob
import io
import json
import logging
import os
import pickle
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, chdir, contextmanager, suppress
from functools import cache, partial, partialmethod
from itertools import islice
from multiprocessing.process import BaseProcess
from os import fsdecode
from os.path import abspath
from pathlib import Path
from threading import current_thread
from typing import NoReturn
from urllib.parse import quote

import numpy as np

from ..arrays import tracing
from ..usercode.lines import MIRROR, original_path

PathArgument = str | bytes | os.PathLike
MAX_COPIED_BYTES = 200_000_000

_CODE = (".py", ".ipynb")
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
_TAKING_TURNS = threading.RLock()  # a process has only one working folder
# The names are those of Python's table of audit events.
_CHANGES = ("os.remove", "os.rename", "os.rmdir", "os.truncate", "shutil.rmtree")
_MOVES = ("os.rename", "_winapi.CopyFile2")  # these have two paths
_PROCESSES = {"subprocess.Popen", "os.system", "os.fork", "os.forkpty", "os.exec", "os.spawn"}
_PROCESSES |= {"os.posix_spawn", "os.startfile", "_winapi.CreateProcess"}
_EVENTS = {"open", "sqlite3.connect", *_CHANGES, *_MOVES, *_PROCESSES}


class Scratch:
    """A folder with a copy of each path that the program has written, made or removed.

    Each method that takes `real` runs in place of that function of Python's.
    """

    active: "Scratch | None" = None
    writes = 0  # of all instances, so that a watched run can count them as work

    def __init__(self, root: Path, max_copies: int) -> None:
        self.root, self.max_copies, self.changed = root, max_copies, set[Path]()
        # Threads that were already running, such as a notebook's own, keep the real files.
        self.bystanders = set(threading.enumerate()) - {current_thread()}
        self.busy = set[threading.Thread]()  # in a method here, which uses the real functions

    def copy_of(self, path: PathArgument) -> Path:
        drive, *rest = original_path(path).parts
        return self.root.joinpath(MIRROR, quote(drive, safe=""), *rest)

    def mirror(self, folder: Path) -> Path:
        """Copy the folder's data files, the nearest first, and return the copy."""
        paths, room = [folder], MAX_COPIED_BYTES
        for path in islice(paths, 1 + self.max_copies):
            with suppress(OSError):
                if path.is_dir():
                    self.copy_of(path).mkdir(parents=True)
                    if len(paths) <= self.max_copies:
                        paths += sorted(path.glob("[!.]*"))
                elif path.suffix not in _CODE and path.stat().st_size < room:
                    self.fetch(path)
                    room -= path.stat().st_size
        return self.copy_of(folder)

    def fetch(self, path: PathArgument) -> None:
        """Copy a file to the scratch folder, unless the program has changed or removed it."""
        saved, copy = self.to_read(path), self.copy_of(path)
        if os.path.isfile(saved) and not copy.exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(saved, copy)

    def to_read(self, path: PathArgument) -> PathArgument:
        if _is_no_file(path):
            return path
        original, copy = original_path(path), self.copy_of(path)
        is_changed = copy.is_file() or not self.changed.isdisjoint([original, *original.parents])
        return str(copy if is_changed else original)

    def to_write(self, path: PathArgument) -> PathArgument:
        if _is_no_file(path):
            return path
        Scratch.writes += 1
        copy = self.copy_of(path)
        folder = copy if os.path.isdir(self.to_read(path)) else copy.parent
        folder.mkdir(parents=True, exist_ok=True)
        self.fetch(path)
        self.changed.add(original_path(path))
        return str(copy)

    def open(
        self, real: Callable, file: PathArgument, mode: str = "r", *args: object, **kwargs: object
    ) -> object:
        place = self.to_write(file) if set(mode) & set("wax+") else self.to_read(file)
        return real(place, mode, *args, **kwargs)

    def os_open(
        self, real: Callable, path: PathArgument, flags: int, *args: object, **kwargs: object
    ) -> int:
        place = self.to_write(path) if flags & _WRITING else self.to_read(path)
        return real(place, flags, *args, **kwargs)

    def look(
        self, real: Callable, path: PathArgument = ".", *args: object, **kwargs: object
    ) -> object:
        return real(self.to_read(path), *args, **kwargs)

    def scandir(self, real: Callable, path: PathArgument = ".") -> Iterator:
        if _is_no_file(path):
            return real(path)
        return _Listing(partial(_Entry, fsdecode(path)), list(real(self.to_read(path))))

    def enter(self, real: Callable, path: PathArgument) -> None:
        os.listdir(self.to_read(path))  # raises if there is no such folder
        real(self.mirror(original_path(path)))

    def change(self, real: Callable, *paths: PathArgument, **options: object) -> None:
        """A step is run many times over, so it may make, move or remove the same thing again."""
        with suppress(FileExistsError, FileNotFoundError):
            real(*map(self.to_write, paths))

    def make(self, real: Callable, path: PathArgument, *args: object, **kwargs: object) -> None:
        if not os.path.isdir(self.to_read(path)):
            self.change(real, path)

    def save(self, real: Callable, *args: object, **kwargs: object) -> None:
        """Saving changes no weight, and the Tensors of a traced run cannot be saved."""
        if not tracing.get():
            real(*args, **kwargs)

    def save_to(
        self, real: Callable, value: object, f: object, *args: object, **kwargs: object
    ) -> None:
        real(value, self.to_write(f) if isinstance(f, PathArgument) else f, *args, **kwargs)

    def pretend(self, real: Callable, path: PathArgument, *args: object, **kwargs: object) -> None:
        os.stat(self.to_read(path))  # Path.touch relies on the error if there is no such file

    def skip(self, *args: object, **kwargs: object) -> int:
        return 0

    def refuse(self, *args: object) -> NoReturn:
        raise PermissionError("chalkgrad lets your code start no process, as it could change files")

    def audit(self, real: Callable, event: str, arguments: tuple) -> None:
        """Hears of what has gone around the functions above, as compiled code does."""
        if event in _PROCESSES:
            self.refuse()
        is_writing = event != "open" or arguments[2] & _WRITING
        for path in arguments[: 2 if event in _MOVES else 1]:
            if _is_no_file(path):
                continue
            # SQLite takes a name such as "file:/data/runs.db" for an absolute path.
            if MIRROR in abspath(fsdecode(path).removeprefix("file:")):
                self.fetch(path)
            elif is_writing:
                raise PermissionError(f"checking does not change your files, such as {path}")


class _Entry:
    """An os.DirEntry whose path begins with the folder as the program named it."""

    def __init__(self, folder: str, entry: os.DirEntry) -> None:
        self._entry, self.path = entry, os.path.join(folder, entry.name)

    def __getattr__(self, name: str) -> object:
        return getattr(self._entry, name)

    def __fspath__(self) -> str:
        return self.path


class _Listing(map):
    """Like the result of os.scandir, it is both an iterator and a context."""

    def close(self, *error: object) -> None:
        pass

    __enter__, __exit__ = map.__iter__, close


# Who has which functions, and the method that runs in their place.
_REDIRECTED: list[tuple[object, str, Callable]] = [
    (builtins, "open", Scratch.open),
    (io, "open", Scratch.open),
    (np.lib._datasource, "open", Scratch.open),  # for loadtxt and savetxt
    (os, "open", Scratch.os_open),
    (os, "stat lstat access listdir", Scratch.look),
    (os.path, "exists lexists isfile isdir", Scratch.look),  # on Windows they skip os.stat
    (os, "scandir", Scratch.scandir),
    (os, "chdir", Scratch.enter),
    (os, "mkdir", Scratch.make),
    (os, "rename replace link symlink remove unlink rmdir truncate", Scratch.change),
    (shutil, "rmtree", Scratch.change),
    (os, "chmod chown utime", Scratch.pretend),
    (os, "mkfifo system", Scratch.skip),
    (shutil, "copystat", Scratch.skip),
    (logging.Logger, "handle", Scratch.skip),  # a handler's file may be open already
    (BaseProcess, "start", Scratch.refuse),  # its "spawn" method raises no audit event
]


def _redirect(method: Callable, real: Callable, *args: object, **kwargs: object) -> object:
    """Call `method` in place of `real`. A module that was imported meanwhile may do so later."""
    scratch, thread = Scratch.active, current_thread()
    if not scratch or thread in scratch.busy or kwargs.get("opener"):  # an opener calls os.open
        return real(*args, **kwargs)
    scratch.busy.add(thread)
    try:
        if thread not in scratch.bystanders:
            return method(scratch, real, *args, **kwargs)
        return real(*_in_real_folder(real, args, kwargs), **kwargs)
    finally:
        scratch.busy.remove(thread)


def _in_real_folder(function: Callable, args: tuple, kwargs: dict) -> list[object]:
    """A call's arguments, with its paths as they would be without the scratch folder."""
    count = 2 if function.__name__ in ("rename", "replace", "link") else 1
    if function.__name__ in ("system", "symlink") or kwargs.get("dir_fd"):
        count = 0
    paths = [str(original_path(x)) if isinstance(x, PathArgument) else x for x in args[:count]]
    return [*paths, *args[count:]]


def _audit(event: str, arguments: tuple) -> None:
    if event in _EVENTS:
        _redirect(Scratch.audit, lambda *args: None, event, arguments)


@cache
def _start_auditing() -> None:
    """Python cannot remove an audit hook, so there is one, which is idle outside a check."""
    sys.addaudithook(_audit)


def _is_no_file(path: PathArgument | int) -> bool:
    """A number is a file that is already open."""
    return isinstance(path, int) or path == os.devnull


def redirect_pytorch(stack: ExitStack) -> None:
    """`torch.save` opens its file in compiled code. This takes effect once PyTorch is imported."""
    if torch := sys.modules.get("torch"):
        set_attributes(stack, torch, save=partial(_redirect, Scratch.save_to, torch.save))


def set_attributes(stack: ExitStack, owner: object, **values: object) -> None:
    """Set these attributes of `owner` until `stack` closes."""
    for name, value in values.items():
        if hasattr(owner, name):
            stack.callback(setattr, owner, name, getattr(owner, name))
        else:
            stack.callback(delattr, owner, name)
        setattr(owner, name, value)


@contextmanager
def protected_files(folder: str | os.PathLike = ".", max_copies: int = 0) -> Iterator[None]:
    """Run the body in a stand-in for `folder`, where nothing that it saves or removes lasts.

    Args:
        folder: The working folder.
        max_copies: How many of its files and folders to copy first. Only compiled libraries need
            the copies, as Python's own functions read the originals.
    """
    if Scratch.active and current_thread() not in Scratch.active.bystanders:
        yield
        return
    with _TAKING_TURNS, ExitStack() as stack:
        _start_auditing()
        root = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        scratch = Scratch(Path(root), max_copies)
        start, temporary = scratch.mirror(original_path(folder)), scratch.copy_of(root)
        temporary.mkdir(parents=True)
        for owner, names, method in _REDIRECTED:
            for name in filter(vars(owner).get, names.split()):  # a browser has no os.link
                function = partial(_redirect, method, getattr(owner, name))
                stand_in = partialmethod(function) if isinstance(owner, type) else function
                set_attributes(stack, owner, **{name: stand_in})
        if sys.version_info[:2] == (3, 13):  # its Path.glob keeps the real functions
            scandir, lstat = staticmethod(os.scandir), staticmethod(os.lstat)
            set_attributes(stack, glob._StringGlobber, scandir=scandir, lstat=lstat)
        redirect_pytorch(stack)
        for module in (pickle, json):
            set_attributes(stack, module, dump=partial(scratch.save, module.dump))
        paths = [abspath(path) for path in sys.path]  # "" is the real working folder
        set_attributes(stack, sys, path=paths, dont_write_bytecode=True)
        set_attributes(stack, tempfile, tempdir=str(temporary))
        stack.enter_context(chdir(start))
        set_attributes(stack, Scratch, active=scratch)
        yield
