"""log Z of an Ising model that is drawn on the plane or on a torus, for any couplings.

With no fields, Z = 2ⁿ·Π cosh J·Σ Π tanh J over even subgraphs, which `surface` writes as one Pfaffian or
four. The fields flagged in `joined` become couplings to one more spin, which doubles Z. Other fields are
dropped and paid for. `fronts` gives Pf(K + E) exactly, with a bound on E. For a skew matrix with the singular
values σ, each counted once, and any s > 0,

    (Pf K)²·‖K⁻¹‖²  =  2·Πσ²·Σσ⁻²  ≤  2·Π(σ² + s²) / s²  =  2·det(K + sI) / s²,

in the Frobenius norm. The derivative of Pf K along E is ½·Pf K·tr(K⁻¹E). So, singular or not,

    |Pf(K + E) − Pf K|  ≤  ‖E‖·√(D/2) / s,        if det(K + tE + sI) ≤ D for 0 ≤ t ≤ 1.

A second elimination gives D, since no singular value of K + sI is below s: if ν ≤ s/2 bounds the sum of the
nuclear norms of both errors, D is e^(2ν/s) times the determinant that it finds.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from certify.check.core.enclosure import Enclosure, enclose
from certify.check.core.errors import require
from certify.check.core.frame import require_ising
from certify.check.core.interval import Interval
from certify.check.core.limits import Limits
from certify.check.core.witness import Witness
from certify.check.log_z.planar.doubles import exact_sum
from certify.check.log_z.planar.fronts import DOUBLE_UNIT, VERTEX, Elimination, eliminated
from certify.check.log_z.planar.surface import drawing_of
from solvers.models import Ising, Model
from solvers.numerics.arrays import Flags, Floats, Integers
from solvers.numerics.compiled import kernel
from solvers.numerics.elementary import exp
from solvers.numerics.rounding import FUNCTION_ERROR, TINY, UNIT, down, grouped_sums, total_error, up

# In `merges`, this joins the last two regions. Any other entry is a vertex, which starts one.
JOIN = -1
# The stored tanh J is exactly that of a coupling this near to J, if |J| ≤ LARGEST_COUPLING.
COUPLING_ERROR = FUNCTION_ERROR + 4 * UNIT
LARGEST_COUPLING = 300.0
SMALLEST_SHIFT = 2.0**-95
MOST_BITS = 2**13
_BYTES_AN_EDGE = 500
_WHOLE_GRAPH = slice(-1, None)
# Covers the rounding of the error bounds themselves, which are sums of fewer than 2^40 non-negative terms.
_PAD = 1 + 2.0**-9


def with_fields_as_couplings(model: Ising, joined: Flags) -> tuple[Integers, Floats]:
    """Each half-edge's vertex, and each edge's coupling. The new spin is the last, and its edges are too."""
    spins = np.flatnonzero(joined)
    ends = np.append(model.i, spins), np.append(model.j, np.full(len(spins), len(joined)))
    return np.column_stack(ends).ravel(), np.append(model.J, model.h[spins])


class Pfaffians:
    """A model with a checked drawing and order of merges. Steps default to those of the whole model's sum."""

    def __init__(self, model: Ising, witness: Witness, limits: Limits) -> None:
        limits.require_memory(_BYTES_AN_EDGE * (len(model.J) + len(model.h)))
        joined, count = witness.flags("joined", len(model.h)), len(model.h) + 1
        self.owners, self.couplings = with_fields_as_couplings(model, joined)
        require(np.all(np.abs(self.couplings) <= LARGEST_COUPLING), "a coupling is too strong for this rule")
        halves = len(self.owners)
        self.drawing = drawing_of(self.owners, witness.distinct("rotation", halves, below=halves), count)
        self.steps = _steps_of(witness.integers("merges", 2 * count - 1, low=JOIN, below=count), count)
        self.model = model
        # How far the log weight is from that of the stored tanh J, with the other fields left out.
        self.distance = total_error(np.abs(model.h[~joined]), COUPLING_ERROR * len(self.couplings))
        self._weights = np.zeros((halves, 2))
        _fill_weights(self.couplings, self._weights)

    def products(
        self, sector: int, shift: float, precise: bool, limits: Limits, steps: Integers | None = None
    ) -> NDArray[Any]:
        """The regions of one elimination of the sector's K + shift·I."""
        weights = self._weights.copy()
        weights[::2] *= self.drawing.signs[sector, :, None]
        chosen = self.steps if steps is None else steps
        task = Elimination(*self.drawing[:2], weights, chosen, steps is None, 1 + precise, float(shift))
        return eliminated(task, limits)

    def eliminator(
        self, precise: bool, limits: Limits, steps: Integers | None = None, wanted: slice = _WHOLE_GRAPH
    ) -> Callable[[tuple[int, float]], NDArray[Any]]:
        """From a sector and a shift to the wanted regions, in a thread's share of the memory.

        Each sector may have its skew and its shifted elimination running at once.
        """
        share = replace(limits, memory=limits.memory // min(limits.threads, 2 * len(self.drawing.signs)))
        return lambda job: self.products(*job, precise, share, steps)[wanted].copy()

    def log_error(self, skew: NDArray[Any], shifted: NDArray[Any], shift: float) -> Floats:
        """For regions that are the whole graph, an upper bound on the log of the Pfaffian's error."""
        with np.errstate(all="ignore"):
            excess = (skew["errors"] + shifted["errors"]) * _PAD / shift
            sizes = np.abs(shifted["high"]) * skew["squares"] * _PAD**2 / 2 / shift**2
            usable = (excess <= 0.5) & (sizes < np.inf) & (skew["size"] == 0) & (shifted["size"] == 0)
        logs = enclose(np.where(usable, sizes, 0.0) + TINY).log() + enclose(2.0).log() * shifted["exponent"]
        return np.where(usable, (logs * 0.5 + np.where(usable, excess, 0.0)).upper, np.inf)

    def log_sums(self, skew: Sequence[NDArray[Any]], log_errors: Sequence[Floats]) -> Enclosure:
        """The logs of the sums over even subgraphs, from each sector's regions. An end may be infinite."""
        regions, errors = np.array(skew), np.array(log_errors)
        usable = np.all(errors < np.inf, axis=0) & np.all(np.isfinite(regions["low"]), axis=0)
        errors = np.where(usable, errors, 0.0)
        # Scaled by this power of two, no term overflows.
        top = np.maximum(regions["exponent"], np.ceil(errors / math.log(2)).astype(np.int64)).max(axis=0)
        scales = np.ldexp(self.drawing.coefficients[:, None], regions["exponent"] - top)
        terms = np.where(usable, [regions["high"], regions["low"]], 0.0) * scales
        total, rounding = grouped_sums(np.tile(np.arange(len(top)), 2 * len(skew)), terms.ravel(), len(top))
        rounding += DOUBLE_UNIT * (len(self.owners) + len(self.steps)) * np.abs(terms[0]).sum(axis=0)
        scale = enclose(2.0).log() * top
        spread = ((enclose(errors) - scale).exp().upper * np.abs(self.drawing.coefficients[:, None])).sum(
            axis=0
        )
        logs = enclose(np.abs(total), (spread + rounding + 32 * TINY) * _PAD).clip(0, np.inf).log() + scale
        return Enclosure(np.where(usable, logs.lower, -np.inf), np.where(usable, logs.upper, np.inf))

    def refined_sum(
        self, skew: Sequence[Any], log_errors: Sequence[Floats], bits: int, limits: Limits
    ) -> Enclosure:
        """The whole model's `log_sums`, with sizes to this many bits and the signs from `skew`."""
        from flint import arb, ctx

        from certify.check.log_z.planar.balls import pfaffian_sizes

        with ctx.workprec(bits):
            total, sizes = arb(0), pfaffian_sizes(self.drawing, self._weights, self.steps, bits, limits)
            for size, region, error, coefficient in zip(
                sizes, skew, log_errors, self.drawing.coefficients, strict=True
            ):
                rough = arb(region["high"].item()) * arb(2) ** region["exponent"].item()
                is_signed = len(sizes) == 1 or (
                    error.item() < np.inf and abs(rough) > 2 * arb(error.item()).exp()
                )
                total += (
                    (math.copysign(1, region["high"].item()) if is_signed else arb(0, 1)) * size * coefficient
                )
            if not total.is_finite():
                return Enclosure(np.array([-np.inf]), np.array([np.inf]))
            least, most = total.abs_lower(), total.abs_upper()
            ends = (
                float(least.log().lower()) if least > 0 else -np.inf,
                float(most.log().upper()) if most > 0 else np.inf,
            )
        return Enclosure(down(np.array(ends[:1])), up(np.array(ends[1:])))

    def log_z(self, sums: Enclosure) -> Interval:
        """From `log_sums` of the whole model."""
        # With the new spin there are 2^(n + 1) states, and twice the weight.
        twos = enclose(2.0).log() * (len(self.model.h) - len(self.couplings))
        frame = (enclose(self.couplings).log_2cosh().sum() + twos + self.model.offset).interval()
        # The stored couplings move Z, and the product of their cosh, by the distance each.
        distance = total_error(self.distance, COUPLING_ERROR * len(self.couplings))
        interval = (frame + Interval(sums.lower.item(), sums.upper.item())).widened(distance)
        # A narrow interval is all rounding, which tells a search to stop. Another machine gets the same
        # eliminations, so only the last few operations need room.
        share = interval.width / 4 if interval.width <= self.narrow else 0.0
        rounding = max(share, interval.rounding + 64 * UNIT * (1 + len(self.couplings)))
        return Interval(interval.lower, interval.upper, rounding)

    @property
    def narrow(self) -> float:
        """A width that is no longer worth narrowing."""
        return 4e-11 * max(len(self.couplings), 100)


def shifts_in(witness: Witness, sectors: int) -> tuple[list[float], bool]:
    """Each sector's s, and whether to work in double-double numbers."""
    return witness.reals("shifts", sectors, low=SMALLEST_SHIFT, high=1).tolist(), bool(
        witness.flags("precise", ())
    )


def replayed_sums(
    pfaffians: Pfaffians, witness: Witness, limits: Limits, steps: Integers | None, wanted: slice
) -> Enclosure:
    """`log_sums` of the wanted steps' regions, which must each be the whole graph."""
    shifts, precise = shifts_in(witness, len(pfaffians.drawing.signs))
    jobs = [(sector, shift) for sector, own in enumerate(shifts) for shift in (0.0, own)]
    found = limits.map(pfaffians.eliminator(precise, limits, steps, wanted), jobs)
    skew, errors = found[::2], list(map(pfaffians.log_error, found[::2], found[1::2], shifts))
    if steps is None and "bits" in witness:
        return pfaffians.refined_sum(
            skew, errors, witness.integer("bits", low=64, below=MOST_BITS + 1), limits
        )
    return pfaffians.log_sums(skew, errors)


def bound(model: Model, witness: Witness, limits: Limits) -> Interval:
    pfaffians = Pfaffians(require_ising(model), witness, limits)
    return pfaffians.log_z(replayed_sums(pfaffians, witness, limits, None, _WHOLE_GRAPH))


def _steps_of(merges: Integers, count: int) -> Integers:
    joins = merges == JOIN
    depths = np.cumsum(np.where(joins, -1, 1))
    require(depths.min() >= 1 and depths[-1] == 1, "'merges' does not end with one region")
    require(np.all(np.bincount(merges[~joins], minlength=count) == 1), "'merges' repeats a vertex")
    # A join's first region is the last one that was made at the same depth.
    by_depth, earlier = np.argsort(depths, kind="stable"), np.zeros(len(merges), np.int64)
    earlier[by_depth[1:]] = by_depth[:-1]
    steps = np.full((len(merges), 4), -1)
    steps[:, 0], steps[:, 1] = (
        np.where(joins, earlier, VERTEX),
        np.where(joins, np.arange(len(merges)) - 1, merges),
    )
    return steps


@kernel
def _fill_weights(couplings: Floats, weights: Floats) -> None:
    """tanh |J| is 1 − 2q/(1 + q) for q = e^(−2|J|). Its distance from 1 keeps all its digits."""
    for edge in range(len(couplings)):
        odds = min(exp(-2 * abs(couplings[edge])), 1.0)
        high, low = exact_sum(1.0, -2 * odds / (1 + odds))
        sign = math.copysign(1.0, couplings[edge])
        weights[2 * edge, 0], weights[2 * edge, 1], weights[2 * edge + 1, 0] = sign * high, sign * low, 1.0
