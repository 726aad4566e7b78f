"""What is proved about the convergence of belief propagation, as users see it."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np

from certify.api.results import Result
from certify.check.convergence.conditions import Condition
from certify.check.convergence.statement import NO_STATE, ProvedConvergence
from certify.check.core.interval import format_end
from certify.check.core.limits import Limits
from solvers.errors import InputError


class StatedCondition(Result, Condition):
    keys_shown = "name value margin holds depth"

    def __str__(self) -> str:
        name = self.name if self.depth == 1 else f"{self.name}, depth {self.depth}"
        value, margin = format_end(self.value, 6, upward=True), format_end(self.margin, 3, upward=False)
        return f"{name:<34} {value:<11} {'holds' if self.holds else 'not met':<8} margin {margin}"


@dataclass(frozen=True, eq=False, repr=False)
class Convergence(Result, ProvedConvergence):
    """What `verify` returns of a `ConvergenceResult`: all but the certificate."""

    conditions: tuple[StatedCondition, ...]
    reason: str | None
    statement: ClassVar[str] = "convergence"
    keys_shown = "statement proven reason rate tolerance sweeps largest_scale largest_beta conditions"

    @classmethod
    def of(cls, proved: ProvedConvergence, *, stopped_early: bool = False, **more: Any) -> Self:
        conditions = tuple(map(StatedCondition.of, proved.conditions))
        return super().of(proved, conditions=conditions, reason=_reason(proved, stopped_early), **more)

    def __bool__(self) -> bool:
        return self.proven

    def condition(self, name: str) -> StatedCondition:
        for condition in self.conditions:
            if condition.name == name:
                return condition
        names = ", ".join(condition.name for condition in self.conditions) or "none"
        raise InputError(f"{name!r} is not among this model's conditions: {names}")

    def sweeps_for(self, tolerance: float) -> int | None:
        """`sweeps` for another tolerance."""
        tolerance = checked_tolerance(tolerance)
        return self.decay.sweeps(tolerance, Limits()) if self.decay and self.proven else None

    def __repr__(self) -> str:
        if self.proven:
            rate = format_end(self.rate, 6 if self.rate < 0.9999 else 16, upward=True)
            lines = [
                f"proven: belief propagation converges to a unique fixed point, at rate {rate} or faster"
            ]
        else:
            lines = [f"undecided: {self.reason}"]
        if self.sweeps is not None:
            lines.append(f"parallel sweeps for log beliefs within {self.tolerance}: at most {self.sweeps:,}")
        if self.largest_beta == math.inf:
            lines.append("convergence is proved at every beta: no loop carries an error")
        elif self.largest_beta:
            lines.append(
                f"convergence is proved up to beta = {format_end(self.largest_beta, 6, upward=False)}"
            )
        return "\n".join([*lines, *(f"  {condition}" for condition in self.conditions)])


def _reason(proved: ProvedConvergence, stopped_early: bool) -> str | None:
    if proved.proven or proved.decay is None:
        return None if proved.proven else NO_STATE
    hard = np.isinf(proved.decay.core.couplings).any()
    return (
        ("the search was stopped early, and so far " if stopped_early else "")
        + (
            "tables with zeros on the loops pass errors on undiminished"
            if hard
            else "the loops are too strong"
        )
        + " for these conditions, which are sufficient only; belief propagation may still converge"
    )


def checked_tolerance(tolerance: Any) -> float:
    if not (isinstance(tolerance, Real) and 1e-300 <= float(tolerance) <= 1e100):
        raise InputError(f"tolerance must be a positive number, from 1e-300 to 1e100, not {tolerance!r}")
    return float(tolerance)
