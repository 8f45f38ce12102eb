"""What a picture shows: the boxes of a record grouped into cards, and the links between them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from ...record import Arrow, Box, Record
from ..stages import are_time_steps, gates_of, stages_of
from .folds import Fold


class Card:
    """One node of the picture. It holds one box, the steps of a layer, or a layer's weights."""

    id: str
    column = 0  # the most cards on a path that leads to it

    def __init__(self, boxes: list[Box]) -> None:
        self.boxes, self.is_weight = boxes, not boxes[-1].node.op
        self.inputs: list[Link] = []
        self.consumers: list[Link] = []


class Link:
    """One or more arrows between two cards. It is numbered as the first of them is."""

    def __init__(self, consumer: Card, source: Card, arrows: list[Arrow]) -> None:
        self.id, self.arrows = f"arrow{arrows[0].number}", arrows
        self.consumer, self.source = consumer, source
        consumer.inputs.append(self)
        source.consumers.append(self)


@dataclass
class Diagram:
    """Cards in forward order, and links in the order that the gradient takes them.

    Attributes:
        record: The backward pass.
        kept: The boxes to draw.
        folds: Each is drawn as its last step. Of two that overlap, the later one wins.
        grouping: "weights" gives the weights of each step one card. "gates" and "layers" give one
            to the steps of each gate, or of each layer or time step, too.
        ends: How many cards of steps are kept before and after a gap. With 0 there is no gap.
        is_spelled_out: Whether each arrow has a link of its own, with a label.
        gap: The card that stands for the layers that are left out. `gap_size` says how many.
    """

    record: Record
    kept: list[Box]
    folds: Sequence[Fold]
    grouping: str
    ends: tuple[int, int]
    is_spelled_out: bool
    gap: Card | None = None

    def __post_init__(self) -> None:
        self.fold_of = {box: fold for fold in self.folds for box in fold.steps + fold.weights}
        shown_as = {box: fold.steps[-1] for box, fold in self.fold_of.items()}
        shown = [box for box in self.kept if shown_as.get(box, box) is box]
        steps = self._step_cards([box for box in shown if box.node.op or self.is_spelled_out])
        self.card_of = {box: card for card in steps for box in card.boxes}
        self.card_of |= {box: self.card_of[last] for box, last in shown_as.items()}
        self.cards = self._weight_cards([x for x in shown if x not in self.card_of]) + steps
        self.card_of |= {box: card for card in self.cards for box in card.boxes}

        between = defaultdict(list)
        for arrow in self.record.arrows:
            consumer, source = self.card_of.get(arrow.consumer), self.card_of.get(arrow.source)
            if consumer and source and consumer is not source:
                own_label = arrow if self.is_spelled_out else None
                between[consumer, source, own_label].append(arrow)
        self.links = [Link(*key[:2], arrows) for key, arrows in between.items()]
        for number, card in enumerate(self.cards):
            card.id = f"box{number}"
            card.column = max((link.source.column + 1 for link in card.inputs), default=0)

    def _step_cards(self, steps: list[Box]) -> list[Card]:
        record, (first, last) = self.record, self.ends
        grouped = {"gates": gates_of, "layers": stages_of}.get(self.grouping)
        groups = grouped(record, steps) if grouped else [[box] for box in steps]
        cards, middle = list(map(Card, groups)), groups[first:-last]
        if len(middle) > 1:
            kind = "time steps" if are_time_steps(record, middle) else "layers"
            self.gap = Card([box for group in middle for box in group])
            self.gap_size = f"{len(middle):,} more {kind}"
            cards[first:-last] = [self.gap]
        return cards

    def _weight_cards(self, weights: list[Box]) -> list[Card]:
        """Weights that go to the same cards share one, if they are many. A gap hides its own."""
        by_users = defaultdict(list)
        for box in weights:
            by_users[frozenset(self.card_of[arrow.consumer] for arrow in box.uses)].append(box)
        cards = []
        for users, boxes in by_users.items():
            if self.gap and users == {self.gap}:
                self.gap.boxes[:0] = boxes
            elif self.grouping or len(boxes) > 2:
                cards.append(Card(boxes))
            else:
                cards += (Card([box]) for box in boxes)
        return cards
