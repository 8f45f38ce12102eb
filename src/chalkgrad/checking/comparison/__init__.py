"""The learner's backward pass beside the true one, line by line.

matching.py recognises true values among the learner's, statements.py knows their lines, and
by_hand.py joins the two. uses.py finds what each value is used as, suspects.py from that which
statements could be at fault for one weight, and faults.py for all. routes.py adds the statements
that only hand a value on. scope.py writes the chain rule in the learner's variables, and rows.py
puts it all into words. replay.py is for bare numbers, which have no lines.
"""

from ...arrays import ancestors
from ..report import Report
from ..verdict.evidence import Evidence
from .by_hand import BackwardPass
from .faults import faults_in
from .replay import add_replayed_mistakes
from .rows import Comparison


def compare(report: Report, evidence: Evidence | None) -> Comparison | None:
    """Put the comparison into the report, and return it if it has a fault to patch."""
    if not evidence:
        return None
    trial, run = evidence.telling[0], evidence.telling[0].truth.run
    report.keep_graph(evidence.trials[0].truth.run)
    forward = ancestors(run.loss)
    if len(report.nodes) != len(forward):  # at the learner's own point, it takes other branches
        report.keep_graph(run)
    if not any(map(run.watch.lines_of, set(trial.trace.graph).difference(forward))):
        add_replayed_mistakes(report, trial)
        return None
    backward = BackwardPass(evidence, {})
    # If the step is not plain gradient descent, a difference tells nothing.
    is_telling = report.wrong or evidence.takes_turns or not evidence.other_method
    comparison = Comparison(report, backward, faults_in(backward) if is_telling else [])
    return comparison if comparison.faults else None
