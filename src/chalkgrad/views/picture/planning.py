"""How much a picture can show: plans are tried from the fullest down, until one fits a slide."""

from collections.abc import Iterable, Iterator
from functools import cache, partial
from itertools import product

from ...record import Record
from ...record.forward import ForwardRecord
from ...record.printing import Notation, is_small
from .circuit import Circuit, gate_by_gate
from .diagram import Diagram
from .folds import foldings_of
from .layout import Layout
from .options import NO_GAP, Options, Plan, several

COMFORTABLE, LEGIBLE = 14, 11  # the size of text on a slide, in pixels
PRINTABLE = 13  # and that is 8 points on A4
FEW_NUMBERS = 24  # in all arrays together
MAX_LINKS = 240
ENDS = (2, 3), (1, 2)  # the cards before and after a gap
STRETCHES = 1, 1.5  # of the length of a line


def layout_of(record: Record, options: Options) -> Layout:
    """The picture that was asked for, folded no more than it must be to fit a slide."""
    is_circuit = options.style == "circuit"
    if is_circuit:
        record = gate_by_gate(record, options)
    if options.mode == "forward":
        record = ForwardRecord(record, options.wrt)
    kept = record.on_paths_to([record.find(x)[0] for x in options.targets] or record.boxes)
    foldings = [()] if is_circuit else foldings_of(record, kept, several(options.fold))
    diagram_of = cache(partial(Diagram, record, kept))

    def lay_out(plan: Plan) -> Layout:
        diagram = diagram_of(foldings[plan.folding], plan.grouping, plan.ends, plan.is_spelled_out)
        return (Circuit if is_circuit and plan.is_spelled_out else Layout)(diagram, options, plan)

    def best(plans: Iterable[Plan], enough: int, least: int = LEGIBLE) -> Layout | None:
        """The first with text of `enough` pixels, or else the largest if that has `least`."""
        tried: dict[float, Layout] = {}
        for layout in map(lay_out, plans):
            if (size := layout.text_size()) >= enough:
                return layout
            tried.setdefault(size, layout)
        return tried[max(tried)] if max(tried) >= least else None

    if options.plan:
        return lay_out(options.plan)

    # What is not given is chosen by the graph.
    arrays = [box.value for box in kept if not box.is_number]
    has_few = all(map(is_small, arrays)) and sum(x.size for x in arrays) <= FEW_NUMBERS
    # A worksheet keeps every box that it asks about, and a circuit every gate.
    needs_all = options.is_sheet or is_circuit
    detail = options.detail or ("numbers" if has_few or needs_all else "formulas")
    is_spelled_out = is_circuit or (detail == "numbers" and not arrays and not foldings[0])
    notations: list[Notation] = ["partial", "d"]
    if options.notation or record.is_layer:  # whose upstream gradient is always dout
        notations = [options.notation or "d"]

    # First comes a card for every box, if that was asked for, or if all the numbers fit.
    whole = [Plan(detail, x, is_spelled_out=is_spelled_out) for x in notations]
    first = lay_out(whole[0])
    if detail != "layers" and len(first.diagram.links) <= MAX_LINKS:
        if options.is_sheet and not is_circuit:  # paper cannot be zoomed
            tighter = [Plan(detail, *x) for x in product(notations, ["", "weights"], STRETCHES)]
            return best(whole + tighter, PRINTABLE, 1) or first
        if needs_all or options.detail in ("numbers", "heat") or options.fold is False:
            return best(whole, LEGIBLE) or first
        size = COMFORTABLE if arrays else LEGIBLE
        if detail == "numbers" and (layout := best(whole, size, size)):
            return layout
    # Then formulas, with more and more folded away, and at last an outline without them.
    if detail != "layers":
        for plans in _plans_in_formulas(notations, len(foldings)):
            if layout := best(plans, COMFORTABLE):
                return layout
    ways = product([NO_GAP, ENDS[0]], notations)
    outlines = [Plan("layers", x, "layers", folding=-1, ends=ends) for ends, x in ways]
    return best(outlines, LEGIBLE) or lay_out(outlines[-1])


def _plans_in_formulas(notations: list[Notation], foldings: int) -> Iterator[list[Plan]]:
    """Each list hides more than the one before. Smaller text is better than going on to it."""
    ways = [*product(notations, ["", "weights"], STRETCHES)]
    ways += product(notations[-1:], ["gates", "layers"], STRETCHES)
    for folding in range(foldings):
        yield [Plan("formulas", *way, folding) for way in ways]
    for ends in ENDS:
        yield [Plan("formulas", notations[-1], "layers", x, -1, ends) for x in STRETCHES]
