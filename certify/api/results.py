"""What all results share: their JSON form, and the record of the run that made them."""

import json
import math
from dataclasses import dataclass, field, fields, is_dataclass
from enum import Enum, StrEnum
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

# The command imports this module before it knows whether it will need NumPy.
if TYPE_CHECKING:
    from certify.check.core.certificate import Certificate
    from certify.check.core.limits import Limits


class Result:
    """`to_dict` gives the attributes that are named in `keys_shown`, of this class and of its bases."""

    keys_shown: ClassVar[str] = ""

    @classmethod
    def of(cls, proved: Any, **more: Any) -> Self:
        """From the checker's plain record of the same fields."""
        return cls(**{part.name: getattr(proved, part.name) for part in fields(proved)} | more)

    def to_dict(self) -> dict[str, Any]:
        """The result as lists, dictionaries, numbers and strings."""
        names = (
            name for base in type(self).__mro__[::-1] for name in vars(base).get("keys_shown", "").split()
        )
        return {name: plain(getattr(self, name)) for name in names}


class Stated(Result):
    """Intervals that fail with a chance of at most `risk`, which is 0 for a proof."""

    risk = 0.0

    @cached_property
    def proved(self) -> Any:
        """What holds with no risk at all."""
        return self


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class AtRisk(Stated):
    """Intervals from random draws, within those of `proved`. All hold, but for a chance of `risk`.

    Their `statement` is "sampled-log-z", "sampled-marginals" or "sampled-moments", so that no script takes
    them for a proof.

    Attributes:
        risk: a proof has this too, as 0.
        proved: the result that holds with no risk, with its own certificate. A proof's is itself, and is not
            repeated in JSON.
        draws: the number of weighted draws and annealed chains.
    """

    risk: float = field()
    proved: Any = field()
    draws: int
    keys_shown = "risk draws proved"
    # The type of the same statement with no risk.
    certain: ClassVar[Any]

    @classmethod
    def of(cls, proved: Any, **more: Any) -> Self:
        """From the checker's `SampledFinding`."""
        found = cls.certain.of(proved.found)
        own = {part.name: getattr(found, part.name) for part in fields(found)}
        return cls(**own, risk=proved.risk, proved=cls.certain.of(proved.proved), draws=proved.draws)


def at_risk(risk: float) -> str:
    """What follows a sampled statement wherever it is shown."""
    return f" at risk {risk!r}" if risk else ""


def risk_taken(risk: float, *parts: Any) -> float:
    """The risk that was shared among these results, or 0 if each is missing or turned out to be a proof."""
    return risk if any(part is not None and part.risk for part in parts) else 0.0


class Stop(StrEnum):
    """Why a search ended."""

    EXACT = "only rounding is left"
    WIDTH = "the width was reached"
    EXHAUSTED = "no method has more to give in this time"
    TIME = "the time was up"
    INTERRUPTED = "interrupted"

    @classmethod
    def after(cls, limits: "Limits", seconds: float, *, exact: bool, narrow: bool = False) -> "Stop":
        if exact or narrow:
            return cls.EXACT if exact else cls.WIDTH
        if limits.interrupted.is_set():
            return cls.INTERRUPTED
        # Methods decline a last sliver of time, so a run that ends in its last fifth has used its time.
        return cls.EXHAUSTED if 4 * limits.remaining > seconds else cls.TIME


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Searched(Stated):
    """What a search adds to the statement that it proved.

    Attributes:
        certificate: proves the statement to `certify.verify`, which returns the result without these four.
        seconds: the time taken.
        stop: why the run ended, in words.
        notes: methods that gave up, were ruled out or do not apply, and conditions that are missed.
    """

    certificate: "Certificate"
    seconds: float
    stop: Stop
    notes: tuple[str, ...]
    keys_shown = "risk seconds stop notes"

    def ending(self, remark: str = "") -> str:
        """The last lines of the printed result."""
        stopped = f"stopped after {self.seconds:.2f} s: {self.stop}" + (f"; {remark}" if remark else "")
        return "\n".join([stopped, *(f"note: {note}" for note in self.notes)])


def plain(value: Any) -> Any:
    """Results, records and arrays as built-in containers."""
    if isinstance(value, Enum):
        return value.name.lower()
    if hasattr(value, "to_dict"):
        return value.to_dict()
    if hasattr(value, "tolist"):
        return value.tolist()
    if is_dataclass(value):
        return {part.name: plain(getattr(value, part.name)) for part in fields(value)}
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return list(map(plain, value)) if isinstance(value, list | tuple) else value


def to_json(data: Any) -> str:
    """Strict JSON, in which infinities are the strings "-inf" and "inf"."""
    return json.dumps(_finite(plain(data)), allow_nan=False)


def _finite(value: Any) -> Any:
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    return list(map(_finite, value)) if isinstance(value, list | tuple) else value
