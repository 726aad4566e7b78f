"""Labels in users' files and objects: their order, and how they match a model's names."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import pairwise
from numbers import Integral
from typing import Any

from solvers.errors import InputError
from solvers.formats.tokens import quoted
from solvers.models import Description

_GAPS = re.compile(r"[\s._]+")
_NUMBERED = re.compile(r"(\D*)(\d{1,18})")
_WHOLE = re.compile(r"-?[0-9]{1,18}")
_DIGITS = re.compile(r"([0-9]{1,18})")


def require_distinct(names: Iterable[str]) -> None:
    for name, times in Counter(names).items():
        if times > 1:
            raise InputError(f"the label {quoted(name)} is used {times} times")


class Label(str):
    """A name that remembers the object, such as a number or a tuple, that another library knows it by."""

    original: Any

    def __str__(self) -> str:
        return self


def _named(label: Any) -> str:
    if isinstance(label, str):
        return str(label)
    name = Label(label)
    name.original = label
    return name


def names_of(labels: Iterable[Any]) -> tuple[str, ...]:
    """From another library's labels, which may be any objects."""
    names = tuple(map(_named, labels))
    require_distinct(names)
    return names


def in_order(labels: Iterable[Any]) -> list[Any]:
    """Whole numbers are sorted, so that labels 0, 1, 2, ... are the indices too. Others keep their order."""
    listed = list(labels)
    return sorted(listed) if all(isinstance(label, Integral) for label in listed) else listed


def natural_key(label: Any) -> list[Any]:
    """Sorts as people do: a, B, V2, V10."""
    if _WHOLE.fullmatch(str(label)):
        return ["", int(str(label)), ""]
    return [int(part) if k % 2 else part for k, part in enumerate(_DIGITS.split(str(label).casefold()))]


def are_sorted(labels: Iterable[Any]) -> bool:
    return all(first <= second for first, second in pairwise(map(natural_key, labels)))


def open_order(names: Sequence[Any], what: str) -> InputError:
    listed, rising = (
        ", ".join(quoted(str(name)) for name in some[:4]) + ", ..." * (len(names) > 4)
        for some in (names, sorted(names, key=natural_key))
    )
    return InputError(
        f"{what} could be in the order {listed} or in the order {rising}; label them with the variables' "
        "names, or read the model with --order listed for the first or --order sorted for the second"
    )


def require_settled_order(description: Description, what: str) -> None:
    """For numbers that come without the variables' names."""
    if description.order == "open":
        raise open_order(description.variable_names or (), what)


def are_ordinals(names: Sequence[str]) -> bool:
    """Whether labels only count, from 0 or from 1."""
    return any(all(name == str(k) for k, name in enumerate(names, first)) for first in (0, 1))


def numbers_of(labels: Sequence[str]) -> list[int] | None:
    """For labels such as x1, x2, x10, which differ only in the number that ends them."""
    matches = [match for label in labels if (match := _NUMBERED.fullmatch(label))]
    alike = len(matches) == len(labels) and len({match[1] for match in matches}) == 1
    return [int(match[2]) for match in matches] if alike else None


def _plain(name: str) -> str:
    """R turns spaces into dots, and other programs turn them into underscores. In a number they matter."""
    if not any(map(str.isalpha, name)):
        return name
    return _GAPS.sub(" ", unicodedata.normalize("NFC", name).casefold()).strip()


def respelt(labels: Sequence[str], names: Collection[str]) -> tuple[str, ...]:
    """The labels, with a name in place of each that differs from just that name in case, spacing or form."""
    absent = set(names).difference(labels)
    if not (absent and labels):
        return tuple(labels)
    known, plain = set(names), {name: _plain(name) for name in names}
    uses = Counter(plain.values())
    spellings = {plain[name]: name for name in absent if uses[plain[name]] == 1}
    return tuple(label if label in known else spellings.get(_plain(label), label) for label in labels)


def mostly_among(labels: Sequence[str], names: Collection[str]) -> bool:
    known = set(names)
    return 2 * sum(label in known for label in respelt(labels, known)) > len(labels) if labels else False
