"""The routes that use the structure within tables: `counting`, `signed` and `barren`."""

import numpy as np

from certify.check.core.errors import OutOfMemory
from certify.check.core.frame import Node
from certify.check.core.limits import Limits
from certify.check.core.witness import Proof, Witness
from certify.check.log_z.signed.rule import MOST_BITS
from certify.check.marginals.box import Box
from certify.check.marginals.logic import box_of_count, box_of_signed_sum
from certify.check.marginals.problem import Problem
from certify.check.marginals.statement import RULES
from certify.generate.log_z.counting.pacing import PacedCount, why_not_counting
from certify.generate.log_z.signed.method import SignedSearch, why_not_signed
from certify.generate.marginals.exact import ExactRoute
from certify.generate.marginals.route import Found, Route
from certify.generate.redundancy import PRINTING_RANGE, barren_factors
from certify.generate.scheduler.worker import SOMETIMES, Forecast, Turn
from solvers.models import Ising
from solvers.numerics.arrays import Flags, Integers

# The pass back costs about three times the pass out.
_BOTH_PASSES = 4.0
# It also loses more bits. A box that allows less than this for rounding has enough of them.
_FIRST_BITS, _ONLY_ROUNDING = 512, 1e-9
# The most inner variables of chains that one signed sum reads.
_MOST_CUTS = 16
# A target's own model is worth a search only if this share of the tables is gone from it.
_WORTHWHILE_SHARE = 0.1


class CountingRoute(Route):
    name = "counting"

    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        super().__init__(problem, rng)
        self.finished = why_not_counting(problem.model) is not None
        self._count = None if self.finished else PacedCount(problem.graph)

    @property
    def solved(self) -> bool:
        return self.found is not None

    def forecast(self, limits: Limits) -> Forecast:
        return self._count.forecast(limits) if self._count else Forecast()

    def improve(self, turn: Turn) -> None:
        if self._count and self._count.run(turn):
            search = self._count.begun(turn.limits)
            box = box_of_count(self.problem, search.counter, turn.limits).claimable()
            self.found = Found(box, (Proof("counting", Witness(**search.witness())),))
            self.finished, self._count = True, None


class SignedRoute(Route):
    """A chain's inner variables are summed out, unless the chain is cut at them, which widens the network.

    So a few are read in each sum. If many are wanted, the first sum cuts nothing, to serve all other targets.
    """

    name = "signed"

    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        super().__init__(problem, rng)
        self.finished = why_not_signed(problem.model) is not None
        self._search = None if self.finished else SignedSearch(problem.graph, rng, _BOTH_PASSES, _FIRST_BITS)
        self._unread: Flags | None = None
        self._cuts, self._most_cuts, self._has_summed = np.zeros(0, np.int64), _MOST_CUTS, False

    @property
    def solved(self) -> bool:
        return self._has_summed

    def forecast(self, limits: Limits) -> Forecast:
        forecast = self._search.forecast() if self._search else Forecast()
        return Forecast(forecast.to_finish or forecast.seconds, SOMETIMES) if self._has_summed else forecast

    def improve(self, turn: Turn) -> None:
        if self._unread is None:
            self._unread = np.diff(self.problem.graph.incidence.offsets) == 2
            if 0 < len(inner := self._wanted(turn)) <= _MOST_CUTS:
                self._cut_at(inner)
        while (search := self._search) and not self.finished:
            try:
                is_ready = search.is_ready(turn)
            except OutOfMemory:
                if not len(self._cuts):
                    raise
                self._cut_less(turn)
                continue
            if is_ready:
                self._sum(search, turn)
            elif len(self._cuts) and search.network and search.seconds_to_sum > turn.limits.remaining:
                self._cut_less(turn)
            else:
                return
            if self._has_summed and not turn.remaining:
                return

    def _wanted(self, turn: Turn) -> Integers:
        """The open targets that may be inner variables, and that no sum has read."""
        assert self._unread is not None
        return np.intersect1d(turn.targets, np.flatnonzero(self._unread))

    def _cut_at(self, variables: Integers) -> None:
        assert self._search is not None
        graph, self._cuts = self.problem.graph, variables
        plain = set(graph.incidence.factors[graph.incidence.offsets[variables]].tolist())
        self._search = SignedSearch(graph, self.rng, _BOTH_PASSES, self._search.bits, plain)
        self.finished = self._has_summed and not plain

    def _cut_less(self, turn: Turn) -> None:
        self._most_cuts = len(self._cuts) // 2
        self._cut_at(self._wanted(turn)[: self._most_cuts * self._has_summed])

    def _sum(self, search: SignedSearch, turn: Turn) -> None:
        elimination, witness, is_final = search.eliminated(turn.limits, keeps=True)
        if is_final and search.network and self._unread is not None:
            box = box_of_signed_sum(self.problem, search.network, elimination)
            self.supersede(Found(box.claimable(), (Proof("signed", witness),)))
            # The pass back may need longer integers than the total did.
            if box.rounding < _ONLY_ROUNDING or witness.arrays["bits"] == MOST_BITS:
                self._has_summed, search.bits = True, int(witness.arrays["bits"])
                self._unread[[v for v in search.network.lengths if v < len(self._unread)]] = False
                self._unread[self._cuts] = False
                self._cut_at(self._wanted(turn)[: self._most_cuts])


class BarrenRoute(Route):
    """In a Bayesian network a marginal depends only on the ancestors of its target and of the evidence.

    One exact answer for those serves each of them. The targets are first tried all together.
    """

    name = "barren"

    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        super().__init__(problem, rng)
        self.finished = isinstance(problem.model, Ising)
        self._tried: Flags | None = None
        self._work: tuple[Node, ExactRoute] | None = None

    def forecast(self, limits: Limits) -> Forecast:
        return Forecast(1e-7 * self.problem.model.entry_count, SOMETIMES)

    def improve(self, turn: Turn) -> None:
        if self._tried is None:
            self._tried = np.zeros(self.problem.target_count, np.bool_)
            self.finished = self._reduced([], turn.limits) is None
            self._work = None if self.finished else self._reduced(turn.targets.tolist(), turn.limits)
        while turn.remaining and not self.finished:
            if self._work is None:
                targets = turn.targets[~self._tried[turn.targets]]
                if not len(targets):
                    self.finished = True
                    return
                self._tried[targets[-1]] = True
                self._work = self._reduced([int(targets[-1])], turn.limits)
            else:
                self._solve(*self._work, turn)

    def _reduced(self, targets: list[int], limits: Limits) -> tuple[Node, ExactRoute] | None:
        graph, wanted = self.problem.graph, np.zeros(self.problem.model.variable_count, np.bool_)
        wanted[[variable for target in targets for variable in self.problem.scope(target)]] = True
        factors = barren_factors(graph, limits, PRINTING_RANGE, wanted)
        if len(factors) < _WORTHWHILE_SHARE * graph.factor_count:
            return None
        node = Node(RULES, Problem(graph, self.problem.pairs), "barren", limits, Witness(factors=factors))
        return node, ExactRoute(RULES.stored(node.parts[0]), self.rng)

    def _solve(self, node: Node, route: ExactRoute, turn: Turn) -> None:
        """A target gets one turn of `exact`, so that a hard one does not hold up the others."""
        part, self._work = node.parts[0], None
        for _ in range(2):
            if not route.finished:
                route.improve(Turn(turn.ends, turn.limits, targets=np.arange(part.target_count)))
        if route.found and route.solved and self._tried is not None:
            inner = RULES.paid(part, route.found.box), Proof("best", Witness(), route.found.proofs)
            box, proof = node.conclude([inner])
            old = self.found or Found(Box.unknown(self.problem.outcome_count))
            self.found = Found(old.box & box.claimable(), (*old.proofs, proof))
            self._tried[part.origins] = True
