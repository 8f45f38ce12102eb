"""`check_file`: each file is checked in a process of its own, within limits of time and memory.

That process runs `serve`. It sends each Report through a pipe: first the verdict, then the same
Report with its patch.
"""

import os
import pickle
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from ..arrays import number_from
from ..usercode.lines import running_lines
from .program import ProgramCheck
from .report import Report
from .running.no_verdict import unknown

GRACE = 5  # seconds for the process to start, and to say at which line its time ran out
MAX_BYTES = 4 * 2**30


def check_file(
    path: str | os.PathLike,
    *,
    loss: str | None = None,
    run: str | None = None,
    cwd: str | os.PathLike | None = None,
    timeout: float = 20,
    on_verdict: Callable[[Report], None] = lambda report: None,
) -> Report:
    """Run a script or a notebook, and check the gradients of each model that it trains.

    What the file saves goes to a scratch folder. Still, this is no sandbox: check only code that
    you would run yourself.

    Args:
        path: A .py or an .ipynb file.
        loss: The loss, as an expression in the program's own variables.
        run: Code to run after the file, for one that only has definitions.
        cwd: The working folder. By default it is the file's.
        timeout: The seconds to wait for a verdict. The search for a patch gets twice as many more.
        on_verdict: Called with the Report as soon as it has its verdict, and again if it grows.

    Examples:
        >>> import pathlib, tempfile
        >>> folder = tempfile.TemporaryDirectory()
        >>> file = pathlib.Path(folder.name, "descent.py")
        >>> _ = file.write_text('''
        ... w = 5.0
        ... for step in range(100):
        ...     loss = (3 * w - 6) ** 2
        ...     w -= 0.01 * 2 * (3 * w - 6) * 3
        ... ''')
        >>> check_file(file).verdict
        'right'
        >>> folder.cleanup()
    """
    file, timeout = Path(path).resolve(), number_from(0.1, 1e6, timeout, "timeout")
    folder = Path(cwd or file.parent).resolve()
    if file.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Give its files: {Path(path, '*.py')}")
    if not file.is_file():
        raise FileNotFoundError(f"there is no file {str(path)!r}. Give a .py or an .ipynb file.")
    if not folder.is_dir():
        raise NotADirectoryError(f"there is no folder {str(cwd)!r} to work in.")
    if not isinstance(loss, str | None) or not isinstance(run, str | None):
        raise TypeError('loss and run are code as text, such as loss="np.mean((out - y) ** 2)".')
    report = None
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        settings = {
            "MPLBACKEND": "Agg",  # no plot window
            "PYTHONHASHSEED": "0",  # the same report each time
            "OPENBLAS_NUM_THREADS": "1",
            "TMPDIR": scratch,  # so that a process that is killed leaves nothing behind
            "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
        }
        # Not -m: a module called __main__ would be taken for the learner's code.
        command = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"]
        with subprocess.Popen(
            [*command, file, loss or "", run or "", folder, str(timeout)],
            cwd=scratch,
            env=os.environ | settings,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        ) as process:
            alarm = _after(timeout + GRACE, process.kill)
            try:
                with suppress(EOFError, pickle.UnpicklingError):
                    while True:
                        on_verdict(report := pickle.load(process.stdout))  # type: ignore[arg-type]
                        alarm.cancel()
                        alarm = _after(2 * timeout, process.kill)
                status, is_late = process.wait(), alarm.finished.is_set()
            finally:
                alarm.cancel()
                process.kill()
    why = _too_slow(timeout) if is_late else f"ended Python itself, with status {status}."
    return unknown(f"{file.name} {why}") if report is None else report


def serve() -> None:
    """Check the file that the arguments name, and end the process."""
    file, loss, run, folder, seconds = sys.argv[1:]
    # The pipe gets a number of its own, as compiled code may print to the standard output.
    pipe = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    with suppress(ImportError, ValueError):  # Windows and macOS have no such limit
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (MAX_BYTES, MAX_BYTES))

    def send(report: Report) -> None:
        alarm.cancel()
        pipe.write(pickle.dumps(report))  # one write, which another thread cannot split
        pipe.flush()

    def finish(report: Report) -> None:
        send(report)
        os._exit(0)  # without waiting for the program's threads, or running its `atexit` code

    def time_out() -> None:
        main = sys._current_frames()[threading.main_thread().ident or 0]
        line = next(iter(running_lines(main)), None)
        why = f"{line or check.file.name} {_too_slow(float(seconds))}"
        finish(check.cut_off(unknown(why, line)))

    check = ProgramCheck(Path(file), loss, send)
    check.script.patience = float(seconds)
    alarm = _after(float(seconds), time_out)
    # Watching is counted in work. If that falls far short, stop in time to report what was seen.
    _after(0.6 * float(seconds), lambda: setattr(check.script, "patience", 0))
    with check.environment.entered(check.file, folder):
        finish(check.report(run))


def _after(seconds: float, action: Callable[[], None]) -> threading.Timer:
    timer = threading.Timer(seconds, action)
    timer.daemon = True
    timer.start()
    return timer


def _too_slow(seconds: float) -> str:
    return f"was still running after {seconds:g} s. For more time, pass --timeout."
