"""The record of one backward pass, in the learner's own names. Every view reads this.

record.py builds the record, out of the boxes and arrows of boxes.py:

- copying.py makes one node of an activation (activations.py) or of a helper function (helpers.py);
- grouping.py chooses the nodes that get a box, and names.py names them;
- data.py and spelling.py find what the learner typed for each constant, and symbols.py names those.

The folder symbolic works out the formulas, formula.py holds them as syntax trees, and printing.py
and latex.py print them.
"""

from .boxes import Arrow, Box
from .printing import blackboard, text
from .python import python_formula
from .record import Record, record_of

__all__ = [
    "Arrow",
    "Box",
    "Record",
    "blackboard",
    "python_formula",
    "record_of",
    "text",
]
