"""Simplify a problem, and share the time among the routes on what is left."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from certify.check.core.errors import OutOfTime
from certify.check.core.frame import Node
from certify.check.core.limits import Limits, clock
from certify.check.core.witness import Proof, Witness
from certify.check.marginals.box import Box, Undefined
from certify.check.marginals.problem import Problem
from certify.check.marginals.reductions import applies, without_proof
from certify.check.marginals.statement import RULES, replay
from certify.generate.feasible import FeasibleSearch
from certify.generate.log_z.softened import has_zeros
from certify.generate.marginals.exact import ExactRoute
from certify.generate.marginals.route import Found, Route
from certify.generate.scheduler.contest import Contest, Entrant
from certify.generate.scheduler.schedule import turns
from certify.generate.scheduler.worker import Forecast, Side, Turn
from certify.generate.simplify import Simplified, reduced, split
from solvers.lazy import loaded
from solvers.models import Model, is_ising
from solvers.numerics.arrays import Flags, Floats, Integers
from solvers.numerics.clock import start_up

# Where each route is, within `certify.generate.marginals`. Of those that promise the same, earlier go first.
ROUTES = {
    "layer": "dense.sums:LayerRoute",
    "atoms": "dense.sums:AtomsRoute",
    "exact": "exact:ExactRoute",
    "planar": "planar:PlanarRoute",
    "callen": "dense.weak:CallenRoute",
    "mixture": "dense.weak:MixtureRoute",
    "clamps": "dense.clamps:ClampsRoute",
    "counting": "logic:CountingRoute",
    "signed": "logic:SignedRoute",
    "barren": "logic:BarrenRoute",
    "blanket": "route:Blanket",
    "griffiths": "griffiths:Griffiths",
    "walk-tree": "walks:Walks",
    "pooling": "pooled:PooledRoute",
    "lumping": "lumping.route:LumpedPasses",
    "truncation": "paused.route:PausedPasses",
    "window": "windows:WindowRoute",
    "ratio": "clamped:Ratios",
}
_WITH_ZEROS = ROUTES | {"lumping": "softened:SoftenedLumps", "truncation": "softened:SoftenedPasses"}
# Up to this many table entries, `exact` has a short turn on the whole before any other route is loaded.
_FEW_ENTRIES, _ENTRIES_A_SPIN, _OPENING_SECONDS = 20_000, 24, 0.012
# Below this width only rounding is left to gain.
NARROW_ENOUGH = 1e-12
# Past the exact route, others are tried only where its rounding is as large as this.
_SETTLED = 1e-5
# The search for a state of positive weight: its pace, its share of the time, and its most seconds.
_CONFLICTS_A_SECOND, _POSITIVE_SHARE, _POSITIVE_SECONDS = 2e4, 0.1, 60.0
# Routes narrow different targets, so even one that trails far behind keeps this worth.
_LEAST_WORTH = 0.01


class _Part(Contest[Route]):
    """Some components, the routes that work on them, and what they have proved together.

    A route's score is the mean of −log width over the targets that are wanted.
    """

    sides, verdicts = (Side.BOTH,), (Undefined,)

    def __init__(
        self,
        problem: Problem,
        wanted: Flags,
        routes: Sequence[type[Route]],
        rng: np.random.Generator,
        enough: float = NARROW_ENOUGH,
    ) -> None:
        super().__init__()
        self.slack, self.wanted, self.enough = problem.model.slack, wanted, enough
        self.problem = RULES.stored(problem)
        is_wanted = wanted.any()
        self.entrants = [Entrant(route.name, route(self.problem, rng)) for route in routes if is_wanted]
        self.widths = np.ones(problem.target_count)
        self.targets = self.open_targets(enough)
        for route in self.routes:
            route.expect(len(self.targets))
        self._rng, self._positive = rng, Found(without_proof(self.problem))
        self._best_score, self._stake = 0.0, float(len(self.targets))
        # For each route: what it had found, its score, and the nats that its recent turns took off the best.
        self._seen: dict[Entrant, Found] = {}
        self._scores: dict[Entrant, float] = {}
        self._gains: dict[Entrant, float] = {}

    @property
    def routes(self) -> list[Route]:
        return [entrant.worker for entrant in self.entrants]

    def renewed(self, worker: Route) -> Route:
        return type(worker)(self.problem, worker.rng)

    def open_targets(self, width: float) -> Integers:
        solved = any(route.solved for route in self.routes)
        return np.flatnonzero(self.wanted & (self.widths > max(width, _SETTLED * solved)))

    @property
    def stake(self) -> float:
        return self._stake

    def take(self, entrant: Entrant[Route], _: object) -> bool:
        found, before = entrant.worker.found, self._best_score
        is_new = found is not None and found is not self._seen.get(entrant)
        if found is not None and is_new:
            own = found.box.widths(self.problem.offsets)
            self.widths = np.minimum(self.widths, own)
            self._seen[entrant], self._scores[entrant] = found, self._score_of(own)
            self._best_score = self._score_of(self.widths)
        self._gains[entrant] = max(self._best_score - before, self._gains.get(entrant, 0.0) / 4)
        self.targets = self.open_targets(self.enough)
        self._stake = float(self.widths[self.targets].sum())
        return is_new

    def _score_of(self, widths: Floats) -> float:
        return float(-np.log(np.maximum(widths[self.wanted], self.enough)).mean())

    def score(self, entrant: Entrant, side: Side) -> float:
        return self._scores.get(entrant, -math.inf)

    def deficit(self, score: float, side: Side) -> float:
        return self._best_score - score

    def worths(self, forecasts: dict[Entrant, Forecast], side: Side, seconds: float) -> dict[Entrant, float]:
        """A route that narrows a few targets trails on the whole, and is still worth what it last gained."""
        return {
            entrant: max(worth, min(self._gains[entrant], 1.0), _LEAST_WORTH) if entrant.marks else worth
            for entrant, worth in super().worths(forecasts, side, seconds).items()
        }

    def prove_positive(self, limits: Limits) -> None:
        """Look for a state of positive weight, unless Z > 0 is known."""
        founds = filter(None, (self._positive, *(route.found for route in self.routes)))
        if not any(found.box.defined for found in founds):
            with suppress(OutOfTime):
                conflicts = _CONFLICTS_A_SECOND * limits.remaining
                states = FeasibleSearch(self.problem.graph, self._rng).find(limits, conflicts=conflicts)
                if states is not None:
                    proof = Proof("state", Witness(states=states))
                    self._positive = Found(replay(self.problem, proof, limits), (proof,))

    def conclude(self) -> tuple[Box, Proof]:
        box, proofs = self._positive.box, list(self._positive.proofs)
        for found in filter(None, (route.found for route in self.routes)):
            box &= found.box
            proofs += found.proofs
        return box.widened(2 * self.slack), Proof("best", Witness(), tuple(proofs))


def _routes_for(problem: Problem, names: Sequence[str]) -> list[type[Route]]:
    homes = _WITH_ZEROS if has_zeros(problem.model) else ROUTES
    with start_up():
        return [loaded(f"certify.generate.marginals.{homes[name]}") for name in homes if name in names]


def _is_plain(model: Model) -> bool:
    """Small, and without the symmetry or the many neighbours that other routes make more of."""
    is_crowded = is_ising(model) and model.entry_count > _ENTRIES_A_SPIN * model.variable_count
    return model.entry_count <= _FEW_ENTRIES and not is_crowded and not applies(model)


def _mirror(problem: Problem, limits: Limits) -> Node | None:
    """With no fields, a pair's narrowest outcome gives the others, whichever route has bounded it."""
    return Node(RULES, problem, "mirror", limits) if len(problem.pairs) and applies(problem.model) else None


class MarginalSearch:
    """Holds a certifiable answer from the start, so that it may be cut at any moment. Raises `Undefined`."""

    def __init__(self, problem: Problem, wanted: Flags, routes: Sequence[str], seed: int) -> None:
        self.problem, self._wanted, self._rng = problem, wanted, np.random.default_rng(seed)
        self._routes = routes
        self._state = Simplified([problem]), [_Part(problem, wanted, [], self._rng)]

    @property
    def _parts(self) -> list[_Part]:
        return self._state[1]

    def _part(self, problem: Problem, routes: Sequence[type[Route]], width: float) -> _Part:
        wanted = self._wanted if problem.origins is None else self._wanted[problem.origins]
        return _Part(problem, wanted, routes, self._rng, width)

    def _settles_at_once(self, whole: Simplified, limits: Limits, width: float) -> bool:
        (problem,) = whole.parts
        if "exact" not in self._routes or len(problem.pairs) or not _is_plain(problem.model):
            return False
        part = self._part(problem, [ExactRoute], width)
        for entrant in part.entrants if part.stake else ():
            list(part.play(entrant, Turn(clock() + _OPENING_SECONDS, limits, targets=part.targets)))
        if part.stake or not any(route.solved for route in part.routes):
            return False
        self._state = whole, [part]
        return True

    def _split(self, whole: Simplified, limits: Limits, width: float) -> None:
        simplified = split(RULES, whole, limits)
        simplified = simplified.then([_mirror(part, limits) for part in simplified.parts])
        parts = [self._part(part, _routes_for(part, self._routes), width) for part in simplified.parts]
        self._state = simplified, parts

    def run(self, limits: Limits, width: float, report: Callable[[], object] = lambda: None) -> None:
        """Raises `OutOfTime` if more time would give more."""
        limits.require_memory(RULES.bytes_kept(self.problem))
        width = max(width - 2 * self.problem.model.slack, width / 2, NARROW_ENOUGH) * (1 - 1e-3)
        whole = reduced(RULES, self.problem, limits)
        if self._settles_at_once(whole, limits, width):
            report()
            return
        self._split(whole, limits, width)
        # The smallest parts come first: they are the likeliest to be settled at once.
        parts, asked_positive = self._parts[::-1], False
        for bid in turns(parts, limits):
            # An exact route proves Z > 0 in passing, so a search for that waits until the turns grow long.
            is_long = bid.seconds > min(_POSITIVE_SHARE * limits.remaining, 1.0) and bid.to_finish is None
            if is_long and not asked_positive:
                asked_positive = True
                self._prove_positive(limits)
            part = bid.contest
            share = part.stake / sum(other.stake for other in parts)
            turn = Turn(
                clock() + bid.seconds,
                limits,
                width=part.enough,
                share=share,
                targets=part.targets,
                widths=part.widths,
            )
            for _ in part.play(bid.entrant, turn):
                report()
        if not asked_positive:
            self._prove_positive(limits)
        if any(part.stake and not route.finished for part in parts for route in part.routes):
            raise OutOfTime("the time limit was reached")

    def _prove_positive(self, limits: Limits) -> None:
        for part in self._parts[::-1]:
            part.prove_positive(limits.within(min(_POSITIVE_SHARE * limits.remaining, _POSITIVE_SECONDS)))

    @property
    def notes(self) -> list[str]:
        return [note for part in self._parts for note in part.notes]

    @property
    def exact(self) -> bool:
        return all(not len(part.open_targets(NARROW_ENOUGH)) for part in self._parts)

    @property
    def methods(self) -> list[str]:
        return [route.name for part in self._parts for route in part.routes if route.found]

    def widths(self) -> Floats:
        """Of the wanted targets that pruning left, before slack."""
        return np.concatenate([part.widths[part.wanted] for part in self._parts])

    def conclude(self) -> tuple[Box, Proof]:
        """A claimable box for the whole problem, and its proof."""
        simplified, parts = self._state
        box, proof = simplified.assemble([part.conclude() for part in parts])
        return box.claimable(), proof
