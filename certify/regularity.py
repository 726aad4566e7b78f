"""Weak-regularity decompositions to inspect, and an estimate of log Z from a sample of the couplings.

>>> import certify
>>> model = certify.families.block_model([6, 4], 1.0, J=[[0.2, -0.1], [-0.1, 0.3]])
>>> np.bincount(decompose(model).atoms).tolist() in ([6, 4], [4, 6])
True
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from certify.check.core.limits import Limits
from certify.check.core.spectrum import eigenvalue_by_factor
from certify.check.log_z.dense.residual import LARGEST_ENTRY, MOST_DIRECTIONS, Residual
from certify.derived.cubic import gram_of, largest_cubic
from certify.generate.log_z.dense.cuts import Cut, common_refinement, greedy_cuts
from certify.generate.log_z.dense.decomposition import KINDS, low_rank
from certify.generate.log_z.dense.matrices import MOST_SPINS, eigenvalue_above
from certify.generate.log_z.dense.sampling import ImplicitProduct, Oracle, SampledEstimate, estimate_from
from certify.generate.spectrum import shift_above
from solvers.display import Displayed
from solvers.errors import InputError
from solvers.models import Model, is_ising, require_model, to_ising
from solvers.models.polynomial import monomials
from solvers.numerics.arrays import Floats, Integers, frozen
from solvers.numerics.rounding import TINY, gamma, sum_up, total_error, up
from solvers.options import checked_count, checked_seed
from solvers.wording import counted

__all__ = [
    "CubicDecomposition",
    "Cut",
    "Decomposition",
    "ImplicitProduct",
    "SampledEstimate",
    "decompose",
    "decompose_cubic",
    "sampled_estimate",
]

MOST_CUTS = MOST_DIRECTIONS // 2
MOST_CUBIC_SPINS = 300
SMALLEST_EPSILON = 0.04


@dataclass(frozen=True, eq=False)
class Decomposition(Displayed, view="certify.present.views.variational:decomposition"):
    """J = directions · core · directionsᵀ + residual, off the diagonal.

    Attributes:
        cuts: a cut (d, (R, C)) adds d·w_i·w_j to J_ij and J_ji for i in R and j ≠ i in C.
        weights: the w. They are 1, or for weighted cuts each spin's Σ_j |J_ij| over the mean of those.
        atoms: each spin's class in the common refinement of the cuts.
        residual_bound: a proved upper bound on |Σ_{i<j} residual_ij x_i x_j| over all states, and so on
            how far log Z and the mean-field optimum move if the residual is dropped.
    """

    kind: str
    cuts: tuple[Cut, ...]
    weights: Floats
    atoms: Integers
    directions: Floats
    core: Floats
    residual: Floats
    residual_bound: float

    def __repr__(self) -> str:
        parts = f"{counted(len(self.cuts), 'cut')} and {counted(self.atoms.max() + 1, 'atom')}"
        parts = f"{counted(len(self.core), 'eigenvector')}" if self.kind == "eigenvectors" else parts
        return f"<decomposition with {parts}; residual bound {self.residual_bound:.3g}>"


@dataclass(frozen=True, eq=False)
class CubicDecomposition(Displayed, view="certify.present.views.variational:decomposition"):
    """The terms of degree 3, as cuts and a residual.

    Attributes:
        cuts: a cut (d, (A, B, C)) is d·Σ x_i x_j x_k over distinct i in A, j in B and k in C.
        residual: what is left of the coefficient of x_i x_j x_k, at every order of i, j and k.
        residual_bound: a proved upper bound on the size of what is left, over all states.
    """

    cuts: tuple[Cut, ...]
    atoms: Integers
    residual: Floats
    residual_bound: float


def decompose(model: Model, *, width: int = 6, kind: str = "cuts", seed: int | None = 0) -> Decomposition:
    """Split an Ising model's couplings into at most `width` cuts or eigenvectors, and a checked residual.

    Args:
        kind: "cuts" (Frieze and Kannan); "weighted", for cuts scaled by degree, which suit uneven graphs; or
            "eigenvectors", those of largest size, which suit any model of low threshold rank.
    """
    require_model(model)
    if not is_ising(model):
        raise InputError("only an Ising model has a matrix of couplings; see decompose_cubic for order 3")
    if kind not in KINDS:
        raise InputError(f"there is no kind {kind!r}; choose from {', '.join(KINDS)}")
    checked_count(model.variable_count, "the number of spins", 1, MOST_SPINS)
    checked_count(width, "width", 1, MOST_CUTS)
    ising, limits = to_ising(model), Limits()
    _require_moderate(ising.J)
    parts = low_rank(ising.dense_couplings(), kind, int(width), _generator(seed), outlying=False)
    residual = Residual(ising, parts.directions, parts.core, limits)
    sides = (
        eigenvalue_by_factor(sign * residual.matrix, eigenvalue_above(sign * residual.matrix), limits)
        for sign in (1, -1)
    )
    bound = sum_up(max(residual.largest_on_cube(side).upper for side in sides), residual.error, ising.slack)
    arrays = map(frozen, (parts.weights, parts.atoms, parts.directions, parts.core, residual.matrix))
    weights, atoms, directions, core, matrix = arrays
    return Decomposition(kind, _frozen_cuts(parts.cuts), weights, atoms, directions, core, matrix, bound)


def decompose_cubic(model: Model, *, width: int = 6, seed: int | None = 0) -> CubicDecomposition:
    """Split the terms of degree 3 of a binary field, as `monomials` gives them, into at most `width` cuts."""
    require_model(model)
    count = model.variable_count
    checked_count(count, "the number of spins", 1, MOST_CUBIC_SPINS)
    checked_count(width, "width", 1, MOST_CUTS)
    rng, tensor = _generator(seed), np.zeros((count,) * 3)
    if (terms := monomials(model).get(3)) is not None:
        _require_moderate(terms.coefficients)
        for i, j, k in itertools.permutations(terms.spins.T):
            tensor[i, j, k] = terms.coefficients
    size = np.abs(tensor).sum()
    cuts = list(itertools.islice(greedy_cuts(tensor, np.ones(count), rng), width))
    size += sum(6 * abs(cut.coefficient) * math.prod(members.sum() for members in cut.sets) for cut in cuts)
    rounding = total_error(gamma(width + 1) * size, width * tensor.size * TINY)
    bound = up(sum_up(largest_cubic(tensor, shift_above(gram_of(tensor)), Limits()), rounding) / 6)
    return CubicDecomposition(
        _frozen_cuts(cuts), frozen(common_refinement(cuts, count)), frozen(tensor), float(bound)
    )


def sampled_estimate(
    coupling: Callable[[Integers, Integers], ArrayLike],
    spins: int,
    *,
    field: Callable[[Integers], ArrayLike] | None = None,
    epsilon: float = 0.1,
    seed: int | None = 0,
) -> SampledEstimate:
    """Estimate log Z of a dense Ising model from about 48/ε⁴ of its couplings, however many spins it has.

    The error is of order ε·n·‖J‖_F when no few rows of J hold much of that norm. Nothing is proved.

    It follows Theorem 1.14 of Jain, Koehler and Mossel (2018). Unlike there, the cuts come from a greedy
    search with at most eight of them, so the theorem's probability of success is not claimed.

    Args:
        coupling: given arrays i and j with i < j, returns the array of J_ij.
        field: given an array of spins, returns their h.

    >>> round(sampled_estimate(lambda i, j: 0.5e-12, 10**12).estimate / 10**12, 3)
    0.693
    """
    if not callable(coupling) or not (field is None or callable(field)):
        raise InputError("coupling and field must be functions of arrays of spins")
    checked_count(spins, "spins", 1, 2**62)
    if not (isinstance(epsilon, Real) and SMALLEST_EPSILON <= epsilon <= 1):
        raise InputError(f"epsilon must be from {SMALLEST_EPSILON} to 1, not {epsilon!r}")
    return estimate_from(Oracle(int(spins), coupling, field), round(4 / epsilon**2), _generator(seed))


def _require_moderate(coefficients: Floats) -> None:
    if np.abs(coefficients).max(initial=0.0) > LARGEST_ENTRY:
        raise InputError(f"a coupling is above {LARGEST_ENTRY:g}, the largest that can be decomposed")


def _generator(seed: int | None) -> np.random.Generator:
    return np.random.default_rng(checked_seed(seed))


def _frozen_cuts(cuts: list[Cut]) -> tuple[Cut, ...]:
    return tuple(Cut(cut.coefficient, tuple(map(frozen, cut.sets))) for cut in cuts)
