"""What the search asks of a route to marginals."""

from abc import abstractmethod
from dataclasses import replace
from typing import ClassVar, NamedTuple

import numpy as np

from certify.check.core.limits import Limits, clock
from certify.check.core.witness import Proof, Witness
from certify.check.marginals.box import Box
from certify.check.marginals.problem import Problem
from certify.check.marginals.statement import replay
from certify.generate.scheduler.worker import USUALLY, Forecast, Turn, Worker
from solvers.models import Ising, Model
from solvers.numerics.arrays import Integers

# A table on two spins, with its scope and the arrays that index it.
_BYTES_A_TABLE = 120
# A stretched turn lasts at least this share of its part's time left, or these seconds if that is less.
_STRETCH_SHARE, _STRETCH_SECONDS = 0.12, 0.25
_FEW_STATES, _FEW_TARGETS = 4, 4


class Found(NamedTuple):
    """A claimable box, and proofs that give it together."""

    box: Box
    proofs: tuple[Proof, ...] = ()


def stretched(turn: Turn) -> Turn:
    """For a route whose result in a very short turn would say little about its worth."""
    seconds = min(_STRETCH_SHARE * turn.share * turn.limits.remaining, _STRETCH_SECONDS)
    return replace(turn, ends=max(turn.ends, clock() + seconds))


def suits_digits(model: Model, targets: int) -> bool:
    """Whether passes in binary digits usually beat lumped ones, which share their work better."""
    return bool(model.cardinalities.max(initial=0) <= _FEW_STATES and targets <= _FEW_TARGETS)


class Route(Worker):
    """One route's search on one problem, which has no slack and nothing left to prune.

    `found` is replaced whole, so that it is valid whenever the search is cut.
    """

    name: ClassVar[str]

    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        self.problem, self.rng = problem, rng
        self.found: Found | None = None

    @property
    def solved(self) -> bool:
        """Whether the route has summed exactly, so that only rounding is left in its intervals."""
        return False

    def expect(self, targets: int) -> None:
        """Hear how many targets are wanted, before the first forecast."""

    @abstractmethod
    def improve(self, turn: Turn) -> None:
        """Do what fits in the turn, and put the outcome in `found`."""

    def add(self, proof: Proof, limits: Limits) -> None:
        """Check one more proof, and keep it with the earlier ones."""
        box = replay(self.problem, proof, limits).claimable()
        self.found = (
            Found(box & self.found.box, (*self.found.proofs, proof)) if self.found else Found(box, (proof,))
        )

    def supersede(self, found: Found | None) -> None:
        """Keep the earlier proofs as well only if they are narrower somewhere."""
        old, offsets = self.found, self.problem.offsets
        if found and old and np.any(old.box.widths(offsets) < found.box.widths(offsets)):
            found = Found(old.box & found.box, old.proofs + found.proofs)
        self.found = found or old

    def require_tables(self, limits: Limits, copies: int = 1) -> None:
        """Ask for the memory that an Ising model takes as that many sets of tables."""
        if isinstance(model := self.problem.model, Ising):
            limits.require_memory(copies * _BYTES_A_TABLE * (len(model.J) + len(model.h)))

    def flags(self, targets: Integers) -> np.ndarray:
        return np.bincount(targets, minlength=self.problem.target_count) > 0


class Blanket(Route):
    """On two-state variables the first pass of the walk tree is about as quick, and narrower."""

    name = "blanket"
    is_stopgap = True

    def forecast(self, limits: Limits) -> Forecast:
        return Forecast(promise=USUALLY)

    def improve(self, turn: Turn) -> None:
        self.finished = True
        if self.problem.model.cardinalities.max(initial=0) > 2:
            self.add(Proof("blanket", Witness()), turn.limits)
