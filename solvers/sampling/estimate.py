"""What the samplers return, and the options that they share."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from solvers.errors import InputError
from solvers.message_passing.driver import Ending
from solvers.message_passing.estimate import EXPLANATIONS, BaseEstimate
from solvers.models import Model
from solvers.numerics.arrays import Floats
from solvers.options import checked_count
from solvers.sampling.path import TemperedPath
from solvers.sampling.sweeps import BLOCK

_MOST_CELLS = 2**30
# The default number of chains makes a sweep of them all take about a millisecond of one core.
_WORK_A_SWEEP = 10**6
_MOST_BY_DEFAULT = 4096
# A standard error of log Z this large means that a handful of chains carry all the weight.
_UNRELIABLE = 0.3
_EXPLANATIONS = EXPLANATIONS | {
    Ending.CONVERGED: "the standard error is within the tolerance; it cannot show a mode that no chain found",
    Ending.INFEASIBLE: "no chain ended clear of the zeros, so there are no marginals; Z may be positive",
}


class ChainRound(NamedTuple):
    sweeps: int
    log_z: float
    standard_error: float


@dataclass(frozen=True, eq=False, repr=False)
class ChainEstimate(BaseEstimate, view="solvers.display.estimate:chains"):
    """The outcome of a sampler. Nothing here is proved, and its standard errors may be far too small.

    `plot()` draws the `rounds`. An estimate that still drifts between them needs more sweeps.

    Attributes:
        method: "gibbs" or "ais".
        rounds: the estimate of log Z after each round of sweeps. The last is the result.
        residual: what the tolerance is compared with: the standard error of log Z for "ais", and the largest
            of a marginal for "gibbs".
        samples: the last state of each independent chain that has positive weight, as a row of indices.
        log_weights: of the samples: importance weights for "ais", and zeros for "gibbs".
        betas: the schedule of "ais", or the ladder of "gibbs".
    """

    rounds: tuple[ChainRound, ...]
    residual: float
    samples: NDArray[Any]
    log_weights: Floats
    betas: Floats
    _marginals: Floats | None

    @classmethod
    def impossible(cls, method: str, model: Model) -> Self:
        nothing, samples = np.zeros(0), np.zeros((0, model.variable_count), np.int8)
        rounds = (ChainRound(0, -np.inf, 0.0),)
        return cls(method, model, Ending.CONTRADICTION, rounds, 0.0, samples, nothing, nothing, None)

    @property
    def iterations(self) -> int:
        return self.rounds[-1].sweeps

    @property
    def log_z(self) -> float:
        """NaN for chains at one temperature, which say nothing of it."""
        return self.rounds[-1].log_z

    @property
    def standard_error(self) -> float:
        """Of `log_z`, from the scatter of the chains."""
        return self.rounds[-1].standard_error

    @property
    def has_log_z(self) -> bool:
        return not np.isnan(self.log_z)

    @property
    def has_marginals(self) -> bool:
        return self._marginals is not None

    @property
    def flat_marginals(self) -> Floats:
        if self._marginals is None:
            raise InputError(_EXPLANATIONS[self.stop])
        return self._marginals

    def to_dict(self) -> dict[str, Any]:
        error = self.standard_error if self.has_log_z else None
        return super().to_dict() | {
            "iterations": self.iterations,
            "residual": self.residual,
            "standard_error": error,
        }

    def __repr__(self) -> str:
        value = (
            f"log Z ≈ {self.log_z:.8g} ± {self.standard_error:.2g}" if self.has_log_z else "marginals only"
        )
        doubt = "; few chains carry the weight, so the error may be far larger"
        doubt *= _UNRELIABLE <= self.standard_error < np.inf
        return (
            f"{value} ({self.method} estimate, not a bound)\n"
            f"{_EXPLANATIONS[self.stop]}{doubt} "
            f"(sweeps: {self.iterations:,}, residual: {self.residual:.2g})"
        )


def chain_count(chains: object, path: TemperedPath, least: int, rungs: int = 1) -> int:
    """The user's number of independent chains, each of `rungs` replicas, or one that suits the model."""
    if chains is None:
        replicas = min(_WORK_A_SWEEP // path.work, _MOST_BY_DEFAULT) // (2 * BLOCK) * (2 * BLOCK)
        chains = max(replicas // rungs, least)
    count = checked_count(chains, "chains", 2)
    if (cells := count * rungs * (int(path.terms.state_offsets[-1]) + BLOCK)) > _MOST_CELLS:
        raise InputError(
            f"{count * rungs:,} chains on this model need {cells:,} cells, and the limit is {_MOST_CELLS:,}; "
            "give fewer chains or temperatures"
        )
    return count
