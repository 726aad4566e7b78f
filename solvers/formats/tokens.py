"""Text as arrays of tokens, each with its place and its value, correctly rounded."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np

from solvers.errors import InputError
from solvers.numerics.arrays import Flags, Floats, Integers
from solvers.wording import counted

MOST_TOKENS = 2**27
# Below this many tokens, plain Python is done before a kernel could be compiled or loaded.
COMPILE_FROM = 50_000

DECIMAL = re.compile(rb"[+-]?([0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]++)?")
_INFINITY = re.compile(rb"[+-]?inf(?:inity)?", re.IGNORECASE)
_COMMENT = re.compile(rb"#[^\n]*")
_BLOCK, _SPACE = 2**15, np.uint8(ord(" "))
# What each byte tells of its token, as bits.
_NONZERO, _OF_INFINITY, _OTHER = 1, 2, 4
_KIND_OF = {b"0+-.eE": 0, b"123456789": _NONZERO, b"infinityINFINITY": _OF_INFINITY}
_KINDS = bytes(next((kind for own, kind in _KIND_OF.items() if code in own), _OTHER) for code in range(256))


def number(token: bytes) -> float:
    """The nearest float. NaN if the token is no number, or would overflow to inf or underflow to 0."""
    if match := DECIMAL.fullmatch(token):
        value = float(token)
        return math.nan if math.isinf(value) or (value == 0 and match[1].strip(b"0.")) else value
    return float(token) if _INFINITY.fullmatch(token) else math.nan


def numbers(text: bytes, starts: Any, ends: Any) -> Floats:
    """`number` of each span of the text. The spans are in order, and apart."""
    values = np.full(len(starts), np.nan)
    for first in range(0, len(starts), _BLOCK):
        bounds = np.column_stack([starts[first : first + _BLOCK], ends[first : first + _BLOCK]]).ravel()
        _fill(text[bounds[0] : bounds[-1]] + b" ", bounds - bounds[0], values[first : first + _BLOCK])
    return values


def _fill(text: bytes, bounds: Any, values: Floats) -> None:
    """Spans made of a decimal's characters go to `float` together, and `number` settles the doubtful ones."""
    codes, lengths = np.frombuffer(text, np.uint8), np.diff(bounds, append=len(text))
    kinds = np.bitwise_or.reduceat(np.frombuffer(text.translate(_KINDS), np.uint8), bounds)[::2]
    kinds[lengths[::2] == 0] = _OTHER
    plain, inside = kinds <= _NONZERO, np.zeros(len(bounds), np.bool_)
    inside[::2] = plain
    words = np.where(np.repeat(inside, lengths), codes, _SPACE).tobytes().split()
    with suppress(ValueError):  # One of them is no number, such as a date, so all are left in doubt.
        values[plain] = np.fromiter(map(float, words), np.float64, len(words))
    doubtful = (kinds < _OTHER) & (~np.isfinite(values) | ((values == 0) & (kinds == _NONZERO)))
    values[doubtful] = [number(text[start:end]) for start, end in bounds.reshape(-1, 2)[doubtful].tolist()]


def require_few_tokens(count: int) -> None:
    if count > MOST_TOKENS:
        raise InputError(f"the file holds more than {MOST_TOKENS:,} numbers and words, which is the limit")


def runs(solid: Flags) -> tuple[Any, Any]:
    """Where each run of true entries starts and ends, as int32."""
    changes = np.diff(solid, prepend=False, append=False)
    require_few_tokens(int(np.count_nonzero(changes)) // 2)
    places = np.flatnonzero(changes)
    return places[::2].astype(np.int32), places[1::2].astype(np.int32)


def quoted(word: str) -> str:
    """A user's text, short and harmless enough for a message."""
    return repr(word if len(word) <= 40 else word[:37] + "...")


def are_whole(values: Floats) -> Flags:
    """Which values could be counts or indices."""
    return (values >= 0) & (values < 2.0**53) & (values == np.floor(values))


@dataclass(frozen=True)
class Tokens:
    """Token k is `text[starts[k]:ends[k]]`, and `values[k]` is its `number`."""

    text: bytes
    starts: Any
    ends: Any
    values: Floats

    @classmethod
    def of(cls, text: bytes, comment: re.Pattern[bytes] | None = _COMMENT) -> Self:
        """Split at white space, leaving out comments."""
        text = comment.sub(b"", text) if comment else text
        starts, ends = runs(np.frombuffer(text, np.uint8) > ord(" "))
        return cls(text, starts, ends, numbers(text, starts, ends))

    def __len__(self) -> int:
        return len(self.values)

    def raw(self, token: int) -> bytes:
        return self.text[self.starts[token] : self.ends[token]]

    def word(self, token: int) -> str:
        return self.raw(token).decode()

    def line(self, token: int) -> int:
        return self.text.count(b"\n", 0, self.starts[token]) + 1

    def error(self, token: int, role: str, rule: str) -> InputError:
        """Say where a token is, what it stands for, what it is and what it should be."""
        if token >= len(self):
            return InputError(f"the file ends before {role}")
        found = quoted(self.word(token)) if self.raw(token) else "empty"
        if np.isnan(self.values[token]) and DECIMAL.fullmatch(self.raw(token)):
            found += ", which is outside the range of float64"
        return InputError(f"line {self.line(token)}: {role} is {found}; {rule}")

    def integers(self, places: Any, role: str, least: int = 0, most: Any = None) -> Integers:
        """The whole numbers at these places. `most` may hold a limit for each."""
        places = np.asarray(places)
        if places.size and places.max() >= len(self):
            raise self.error(len(self), role, "")
        values = self.values[places]
        valid = are_whole(values) & (values >= least) & (values <= (np.inf if most is None else most))
        for bad in np.flatnonzero(~valid):
            limit = "2^53" if most is None else np.broadcast_to(most, places.shape).flat[bad]
            raise self.error(places.flat[bad], role, f"it must be a whole number from {least} to {limit}")
        return values.astype(np.int64)

    def count(self, token: int, role: str, tokens_each: int = 1) -> int:
        """A number of things to come, checked against what is left so that nothing is allocated on trust."""
        left = len(self.values) - token - 1
        value = self.values.item(token) if left >= 0 else math.nan
        # A reader may ask once a record, and the arrays of `integers` would then take most of its time.
        count = int(value if 0 <= value <= left and value.is_integer() else self.integers(token, role))
        if count * tokens_each > left:
            raise self.error(
                token, role, f"the file ends too soon for that, after {counted(left, 'more number')}"
            )
        return count

    def finite(self, places: Any, role: str) -> Floats:
        """The finite numbers at these places."""
        values = self.values[places]
        for bad in np.flatnonzero(~np.isfinite(values)):
            raise self.error(places.flat[bad], role, "it must be a finite number")
        return values

    def records(self, start: int, count: int, stride: int) -> Integers:
        """Where records start, each a length k and then `stride`·k tokens, and where the last one ends.

        It stops at the first record whose length is not valid, and has count + 1 entries if all are.
        """
        heads = np.full(count + 1, start)
        walk = _walk if len(self) < COMPILE_FROM else _compiled_walk()
        return heads[: walk(self.values, stride, heads) + 1]


def _walk(values: Floats, stride: int, heads: Integers) -> int:
    for record in range(len(heads) - 1):
        head = heads[record]
        if head >= len(values) or not 0 <= values[head] <= (len(values) - head - 1) // stride:
            return record
        length = np.int64(values[head])
        if length != values[head]:
            return record
        heads[record + 1] = head + 1 + stride * length
    return len(heads) - 1


@cache
def _compiled_walk() -> Callable[..., int]:
    from solvers.numerics.compiled import kernel

    return kernel(_walk)


def spans(starts: Integers, lengths: Integers, step: int = 1) -> Integers:
    """For each start, `length` places that are `step` apart, all end to end."""
    return step * np.arange(lengths.sum()) + np.repeat(
        starts - step * (np.cumsum(lengths) - lengths), lengths
    )
