"""Plants one mistake in the backward pass of a right program, and sees which line is blamed.

Run it for the figures in docs/reference/comparison.md: `python tests/mutants.py [SEED [FILE...]]`.
Signs and constants are not planted, as several lines could make up for one.
"""

import ast
import random
import sys
import tempfile
from collections import Counter
from pathlib import Path

from learners import PROGRAMS, marked

from chalkgrad.checking.program import check_in_process


def mistakes_in(statement, variables):
    """Each part of a statement that can be spoilt, with the text to put in its place."""
    text = ast.unparse
    if isinstance(statement, ast.AugAssign) and text(statement.target).startswith("d"):
        yield statement, f"{text(statement.target)} = {text(statement.value)}"
    for part in ast.walk(statement.value):
        match part:
            case ast.BinOp(a, ast.Mult() | ast.Add(), b) if not is_number(a) and not is_number(b):
                yield part, f"({text(a)})"
            case ast.BinOp(ast.Constant(1), ast.Sub(), b):
                yield part, f"1 + {text(b)}"
            case ast.BinOp(a, ast.Pow(), ast.Constant(2)) | ast.Attribute(a, "T"):
                yield part, f"({text(a)})"
            case ast.Name(name) if name in variables and len(variables) > 1:
                yield part, max(variables - {name})


def is_number(part):
    return isinstance(part, ast.Constant) or ast.unparse(part).endswith(("lr", "rate", "alpha"))


def mutants_of(text, lines):
    """Each spoilt program, with the number of the line that was spoilt."""
    tree, rows = ast.parse(text), text.splitlines(keepends=True)
    kinds = ast.Assign | ast.AugAssign | ast.Return
    statements = [x for x in ast.walk(tree) if isinstance(x, kinds) and x.lineno in lines]
    targets = [x.targets[0] for x in statements if isinstance(x, ast.Assign)]
    for statement in (x for x in statements if x.lineno == x.end_lineno):
        number, row = statement.lineno, rows[statement.lineno - 1]
        earlier = {x.id for x in targets if isinstance(x, ast.Name) and x.lineno < number}
        for part, new in mistakes_in(statement, earlier):
            spoilt = row[: part.col_offset] + new + row[part.end_col_offset :]
            yield "".join([*rows[: number - 1], spoilt, *rows[number:]]), number


def outcome_of(report, line):
    """The words of the table in the docs that hold for one report."""
    lines = marked(report)
    if any(status == "wrong" for number, status in lines.items() if number != line):
        yield "another line is called wrong"
    elif line in lines and len(lines) <= 3:
        yield "it is among at most three marked lines"
    if list(lines) == [line]:
        yield "it is the only marked line"
    if {row.status for row in report.comparison if row.line == line} == {"right"}:
        yield "it is ticked"
    if report.patch:
        is_there = {x.line for x in report.findings if x.reproduces} == {line}
        yield "it is patched" if is_there else "another line is patched"


def measure(files, seed, each=2):
    """How often each outcome comes about, for some mistakes in each program that passes."""
    counts = Counter()
    with tempfile.TemporaryDirectory() as folder:
        for file in files:
            right = check_in_process(file)
            # The first row is often a part of the loss too, so it is left alone.
            lines = {row.line for row in right.comparison[1:] if right}
            mutants = list(mutants_of(file.read_text(), lines))
            for text, line in random.Random(seed).sample(mutants, min(each, len(mutants))):
                (spoilt := Path(folder, "net.py")).write_text(text)
                if (report := check_in_process(spoilt)).verdict == "wrong":
                    counts.update(["mistakes", *outcome_of(report, line)])
    return counts


if __name__ == "__main__":
    files = [*map(Path, sys.argv[2:])] or sorted(PROGRAMS.glob("right/*.py"))
    counts = measure(files, int(sys.argv[1]) if sys.argv[1:] else 0)
    for outcome, count in counts.most_common():
        print(f"{outcome}: {count} ({count / counts['mistakes']:.0%})")
