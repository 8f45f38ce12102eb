"""The names of a model's weights and layers, which pictures, plots and reports all share."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import TypeVar

from .layers import Sequential
from .module import Module

Named = TypeVar("Named")
_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
HAT = re.compile(r"^([^\W\d_])(?:_hat|(?<=[xyXY])hat)(?![A-Za-z])")
GREEK = {
    letter: unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    for letter in "αβγδεζηθικλμνξπρστυφχψω"
}
GREEK |= {letter: GREEK[letter.lower()].title() for letter in "ΓΔΘΛΞΠΣΥΦΨΩ"}
_LETTERS = {word: letter for letter, word in GREEK.items() if word not in ("xi", "pi", "nu", "Xi")}
_LETTERS |= dict.fromkeys(("lam", "lamb", "lambd", "lamda", "lmbda"), "λ") | {"eps": "ε"}


def subscripted(name: str) -> str:
    """h₁ for h_1."""
    return re.sub(r"(?<=[^\W_])_(\d+)$", lambda found: found[1].translate(_SUBSCRIPTS), name)


def displayed(name: str) -> str:
    """A name as it is written on a blackboard: γ for gamma, β1 for beta1, and Ŷ for Y_hat."""
    name = re.sub(r"^[A-Za-z]+(?![^\d_\[])", lambda x: _LETTERS.get(x[0], x[0]), name)
    name = re.sub(r"^λ_$", "λ", name)  # lambda_, as lambda is a keyword
    return unicodedata.normalize("NFC", HAT.sub("\\1\u0302", subscripted(name)))


def repeated(names: Iterable[str]) -> set[str]:
    return {name for name, count in Counter(names).items() if count > 1}


def textbook_names(model: Module) -> dict[object, list[str]]:
    """For each Sequential, W₁ and b₁ by the paths "0.w" and "0.b", and z₁ and h₁ by a layer's id.

    A layer has a name for each place at which it stands.
    """
    names = defaultdict[object, list[str]](list)
    for path, stack in model.named_modules():
        if not isinstance(stack, Sequential):
            continue
        prefix, count = f"{path}." if path else "", 0
        for place, layer in enumerate(stack.layers):
            weights = layer.named_parameters() if isinstance(layer, Module) else ()
            letters = {key: _letter_of(key, weight.ndim) for key, weight in weights}
            count += "W" in letters.values()
            if count and None not in letters.values():
                number = str(count).translate(_SUBSCRIPTS)
                names[id(layer)].append(f"{prefix}{'z' if letters else 'h'}{number}")
                for key, letter in letters.items():
                    names[f"{prefix}{place}.{key}"].append(f"{prefix}{letter}{number}")
    return names


def _letter_of(key: str, ndim: int) -> str | None:
    """W for a layer's weights and b for its bias. PyTorch calls a gain a "weight" too."""
    if key == "w" or (key == "weight" and ndim > 1):
        return "W"
    return "b" if key in ("b", "bias") else None


def weight_names(model: Module) -> dict[str, str]:
    """For the path of each weight, the one name that pictures, plots and reports give it."""
    textbook = textbook_names(model)
    wishes = {path: p.name or textbook.get(path, [path])[0] for path, p in model.named_parameters()}
    return Namespace().for_all(wishes)


class Namespace:
    """Hands out each name once."""

    def __init__(self) -> None:
        self.taken: set[str] = set()
        self._counts: Counter[str] = Counter()

    def numbered(self, stem: str) -> str:
        while True:
            self._counts[stem] += 1
            name = f"{stem}{self._counts[stem]}"
            # h_1, h1 and h₁ look the same when they are typeset.
            if self.taken.isdisjoint([name, name.replace("_", ""), displayed(name)]):
                return self.unique(name)

    def unique(self, name: str) -> str:
        if not self.taken.isdisjoint([name, displayed(name)]):  # lam and lambd would both be λ
            return self.numbered(f"{name}_")
        self.taken |= {name, displayed(name)}
        return name

    def for_all(self, wishes: dict[Named, str]) -> dict[Named, str]:
        """A variable that a loop set again and again becomes h_1, h_2, h_3."""
        several = repeated(wishes.values())
        return {
            node: self.numbered(f"{name}_") if name in several else self.unique(name)
            for node, name in sorted(wishes.items(), key=lambda wish: wish[1] in several)
        }
