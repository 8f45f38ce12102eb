"""Why a network does not learn, turns to NaN or crashes, which the verdict alone does not say.

symptoms.py measures a network's graph, and training.py applies it to a learner's real run.
not_updated.py and lost_updates.py find weights that are never trained. not_finite.py and shapes.py
explain the NaNs and the crashes of a whole program.
"""

from .entry import diagnose
from .lost_updates import why_no_loop_trains
from .not_finite import FloatErrors
from .operation import Operation
from .shapes import ShapeCrash
from .training import add_training

__all__ = [
    "FloatErrors",
    "Operation",
    "ShapeCrash",
    "add_training",
    "diagnose",
    "why_no_loop_trains",
]
