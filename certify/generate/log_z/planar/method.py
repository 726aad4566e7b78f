"""`planar`: exact log Z of an Ising model on the plane or the torus, with fields on one face at most.

At size 0 it keeps to floats. Otherwise, while it is wide, it goes on to double-double numbers and then to
balls.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from certify.check.core.errors import Rejected
from certify.check.core.interval import Interval
from certify.check.core.limits import Limits, clock
from certify.check.core.witness import Witness
from certify.check.log_z.planar.rule import (
    LARGEST_COUPLING,
    MOST_BITS,
    SMALLEST_SHIFT,
    Pfaffians,
    with_fields_as_couplings,
)
from certify.check.log_z.planar.surface import drawing_of
from certify.check.log_z.statement import Bound, prove, recorded
from certify.generate.log_z.method import Method
from certify.generate.log_z.planar.drawing import planar_rotation, rotation_from_faces
from certify.generate.log_z.planar.merging import merges_for
from certify.generate.scheduler.worker import SELDOM, USUALLY, Forecast, Turn
from solvers.models import Ising, Model
from solvers.numerics.arrays import Flags, Floats

# Converting tables leaves fields of about this size, and dropping all that total _DROPPED still helps.
_NOISE, _DROPPED = 1e-12, 0.01
# One face of a lattice has no more than this many times √n spins, unless it is thin enough for `exact`.
_FACE = 10
# Seconds for an edge: to draw a lattice and order its merges, to draw with networkx, and in one elimination.
_TO_DRAW, _WITH_NETWORKX, _TO_ELIMINATE = 2e-6, 5e-5, 1.5e-6
# Seconds for each unit of an elimination's arithmetic.
_A_MULTIPLICATION = 6e-10
# How many times longer double-double numbers take than floats, and balls than one elimination in floats.
_PRECISE, _IN_BALLS = 4, 300
# The precisions, which double from the last one on. That and all later ones are in balls, where fewer bits
# would save little, since most of the time goes on handling small matrices.
_FLOATS, _DOUBLE_DOUBLES, _FIRST_BITS = 53, 106, 1280
# Where correlations do not blow up, the best shift is near this over the root of the number of edges.
_USUAL_SHIFT = 0.15
_MOST_SHIFTS_TRIED = 4


def joined_fields(model: Ising) -> Flags | None:
    """The fields to turn into couplings, or None if there are too many for one face and too much to drop."""
    sizes = np.abs(model.h)
    if np.count_nonzero(sizes > _NOISE) <= _FACE * math.sqrt(len(sizes)):
        return sizes > _NOISE
    return np.zeros(len(sizes), np.bool_) if sizes.sum() <= _DROPPED else None


class Planar(Method):
    """It stops once its interval is all rounding, which `Pfaffians.narrow` decides."""

    def __init__(self, model: Ising, rng: np.random.Generator) -> None:
        super().__init__(model, rng)
        # `_bits` is the next precision.
        self.spins, self._bits = model, _FLOATS
        self._found: tuple[list[Any], list[Floats]] = [], []
        # The witness so far, once there is a drawing.
        self.arrays: dict[str, Any] = {}
        self._drawers = [rotation_from_faces, planar_rotation]
        self._pfaffians: Pfaffians | None = None
        # For the next step, and for one skew elimination in floats.
        self._seconds = self._one_pass = 0.0

    @staticmethod
    def obstacle(model: Model) -> str | None:
        if not isinstance(model, Ising):
            return "it needs a binary pairwise model with no zeros"
        if (joined := joined_fields(model)) is None:
            return "it allows fields on one face only"
        if len(model.J) + np.count_nonzero(joined) > 3 * (len(joined) + 1):
            return "the graph has too many edges for the plane or a torus"
        strongest = np.abs(np.append(model.J, model.h)).max()
        return f"a coupling or field is above {LARGEST_COUPLING:g}" if strongest > LARGEST_COUPLING else None

    @property
    def needs_balls(self) -> bool:
        return self._bits >= _FIRST_BITS

    def forecast(self, limits: Limits) -> Forecast:
        if self._pfaffians is not None:
            return Forecast(self._seconds, USUALLY, self._seconds)
        is_lattice = rotation_from_faces in self._drawers
        seconds = len(self.spins.J) * (_TO_DRAW if is_lattice else _WITH_NETWORKX)
        return Forecast(seconds, USUALLY if is_lattice else SELDOM)

    def improve(self, turn: Turn) -> Iterator[Bound]:
        while not self.finished and self.forecast(turn.limits).seconds <= 2 * turn.remaining:
            if self._pfaffians is None:
                self._draw(turn.limits)
            elif bound := self._sum(self._pfaffians, turn.limits, turn.width):
                yield bound

    def at_size(self, size: int, limits: Limits) -> Bound:
        bound = None
        while not self.finished and (size or self._bits == _FLOATS):
            if self._pfaffians is None:
                self._draw(limits)
            else:
                bound = self._sum(self._pfaffians, limits, 0.0) or bound
        return bound or prove(self.model, "trivial", limits)

    def _draw(self, limits: Limits) -> None:
        joined, count = joined_fields(self.spins), len(self.spins.h) + 1
        assert joined is not None
        owners = with_fields_as_couplings(self.spins, joined)[0]
        rotation = self._drawers.pop(0)(owners, count)
        drawing = None
        with suppress(Rejected):
            drawing = None if rotation is None else drawing_of(owners, rotation, count)
        if drawing is None:
            self.finished = not self._drawers
            return
        merges, work = merges_for(owners, drawing.visits, count)
        self.arrays = {"joined": joined, "rotation": rotation, "merges": merges}
        self._pfaffians = Pfaffians(self.spins, Witness(**self.arrays), limits)
        # A shifted elimination takes twice as long as a skew one.
        rounds = 3 * len(self._pfaffians.drawing.signs) / min(limits.threads, 2)
        self._one_pass = _TO_ELIMINATE * len(owners) / 2 + _A_MULTIPLICATION * work
        self._seconds = rounds * self._one_pass

    def _sum(self, pfaffians: Pfaffians, limits: Limits, width: float) -> Bound | None:
        """At the next precision. An interval that would end the run too wide is held back."""
        began, bits, in_balls = clock(), self._bits, self.needs_balls
        if in_balls:
            self.arrays["bits"] = bits
            try:
                interval = pfaffians.log_z(pfaffians.refined_sum(*self._found, bits, limits))
            except Rejected:
                interval = Interval()
        else:
            self._found = self._eliminate(pfaffians, limits)
            interval = pfaffians.log_z(pfaffians.log_sums(*self._found))
        self._bits = _FIRST_BITS if bits == _DOUBLE_DOUBLES else 2 * bits
        is_narrow = interval.width <= pfaffians.narrow or interval.width < 4 * pfaffians.distance
        # Only floats can be narrow and still be worth bettering.
        hold_back = is_narrow and bits == _FLOATS and 0 < width < interval.claimable().width
        self._seconds = (
            _IN_BALLS * self._one_pass if self._bits == _FIRST_BITS else _PRECISE * (clock() - began)
        )
        hold_back = hold_back and self._seconds < limits.remaining / 2
        self.finished = (is_narrow and not hold_back) or self._bits > MOST_BITS
        # Balls that are too wide are not the same on every machine.
        usable = not hold_back and (is_narrow or not in_balls)
        return recorded(self.model, "planar", interval, **self.arrays) if usable else None

    def _eliminate(self, pfaffians: Pfaffians, limits: Limits) -> tuple[list[Any], list[Floats]]:
        """Each sector's Pfaffian, and the log of its error at the best of a few shifts."""
        sectors = range(len(pfaffians.drawing.signs))
        whole = pfaffians.eliminator(precise := self._bits == _DOUBLE_DOUBLES, limits)
        usual = _USUAL_SHIFT / math.sqrt(len(pfaffians.couplings) + 1)
        found = limits.map(whole, [(sector, shift) for shift in (usual, 0.0) for sector in sectors])
        skew = found[len(sectors) :]
        largest = max(map(_log_size, skew))

        def best_shift(sector: int) -> tuple[float, float]:
            """The least error, and its shift."""
            shift, shifted, tried = usual, found[sector], {}
            while True:
                tried[shift] = pfaffians.log_error(skew[sector], shifted, shift).item()
                better = _better_shift(skew[sector], shifted, shift)
                enough = tried[shift] - largest < math.log(pfaffians.narrow / 20)
                if (
                    enough
                    or len(tried) == _MOST_SHIFTS_TRIED
                    or any(1 / 8 < better / old < 8 for old in tried)
                ):
                    return min((error, shift) for shift, error in tried.items())
                shift, shifted = better, whole((sector, better))

        errors, shifts = zip(*limits.map(best_shift, sectors), strict=True)
        self.arrays |= {"shifts": shifts, "precise": precise}
        return skew, list(np.array(errors)[:, None])


def _log_size(regions: Any) -> float:
    return math.log(abs(regions["high"].item()) or 1e-300) + math.log(2) * regions["exponent"].item()


def _better_shift(skew: Any, shifted: Any, shift: float) -> float:
    """The error is least where det(K + sI) is a few times det K. Below that, their log ratio is s²·Σσ⁻²."""
    ratio = _log_size(shifted) - 2 * _log_size(skew)
    least = max(4 * (skew["errors"] + shifted["errors"]).item(), SMALLEST_SHIFT)
    # A large ratio means that some σ are far below s, and how far shows only at a smaller one.
    wanted = shift * math.exp(-min(ratio / 2, 30)) if ratio > 2 else shift / math.sqrt(max(ratio, 1e-8))
    return min(max(wanted, least), 1.0) if math.isfinite(least) else shift
