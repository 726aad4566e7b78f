"""`certify.bethe_optimum`: a proved interval on the best Bethe value of any locally consistent beliefs."""

from dataclasses import dataclass
from functools import reduce
from operator import and_

from certify.api.optimum.options import require_rates, route_named
from certify.api.optimum.result import BetheOptimum, OptimumResult
from certify.api.options import Evidence, observing
from certify.api.results import Stop
from certify.check.bethe.statement import conclude, ising_form
from certify.check.core.certificate import Certificate
from certify.check.core.limits import Limits, clock
from certify.check.core.witness import Proof, Witness
from certify.generate.bethe.search import BetheSearch
from certify.generate.interrupts import until_stopped
from solvers.errors import InputError
from solvers.models import Model
from solvers.options import checked_seed


@dataclass(frozen=True, eq=False, repr=False)
class BetheResult(OptimumResult, BetheOptimum):
    """A proved interval on the Bethe optimum. `plot()` draws the box, or else the interval.

    Attributes:
        lower, upper, width: the interval. Its upper end is no bound on log Z.
        lower_method, upper_method: the rule behind each end.
        box, box_width: `box.lower` and `box.upper` bound the cavity fields at a global maximiser; or None.
            Row 0 is from `model.i` to `model.j`, and row 1 back. It speaks of the stored numbers, since a
            field of −1e-17 can move a maximiser. With no field, its mirror image holds a maximiser too.
        rates: after t `sweeps`, `a_priori_gap` = √(8mn(1 + max J)/t) (Koehler 2019, Theorem 1.3) and
            `computed_gap` bound how far the dual value is below the optimum. `computed_distance` bounds how
            far any cavity field is from its own.
        rounds: the linear programs, or Newton steps, that led to the box.
    """

    rounds: int
    keys_shown = "rounds"


def bethe_optimum(
    model: Model,
    *,
    evidence: Evidence = None,
    solver: str | None = None,
    sweeps: int | None = None,
    time: float = 10.0,
    memory: int | str | None = None,
    threads: int | None = None,
    seed: int | None = 0,
) -> BetheResult:
    """Prove an interval on the Bethe optimum of a binary pairwise model. Ctrl-C returns the best one so far.

    The Bethe value of locally consistent beliefs is their expected log weight, plus the variables' entropies,
    minus each edge's mutual information. The width of the interval on its maximum is:

    - for a ferromagnet, which has J ≥ 0 and h ≥ 0 after spin flips: rounding. `box` holds the optimal
      messages, unless the model is given as tables; `certify.to_ising` then gets one.
    - for a ferromagnet but for small negative entries: at most twice their total.
    - for any other: from the best run of BP up to its reweighted dual, or to the optimum with |J| and |h|.

    Impossible states are removed first, so evidence is allowed, and tables on the same pair count as one
    edge. More states, larger factors, or zeros that remain raise `InputError`.

    Args:
        evidence: observed states, as `{variable: state}` or a file.
        solver: "newton", the default, or the cvxpy solver for the linear program of each Newton step: "scs",
            "ecos", "clarabel" or "highs".
        sweeps: for a ferromagnet, also prove how near that many sweeps from all-ones come, as `rates`.
        time: seconds for search and check together. Following the `sweeps` comes on top.

    >>> import certify
    >>> certify.bethe_optimum(certify.Ising([[0, 0.5], [0.5, 0]])).width < 1e-12
    True
    """
    model = observing(model, evidence)
    seed = checked_seed(seed)
    route = route_named(solver)
    limits, start = Limits.of(time, memory, threads), clock()
    unhurried = limits.unhurried()
    form = ising_form(model, unhurried)
    if form is None:
        raise InputError(
            "the Bethe optimum needs a model that, without its impossible states, has two states a variable, "
            "at most two variables a factor, and no zeros; log Z itself can be bounded for any model"
        )
    if sweeps is not None:
        require_rates(form, sweeps)
    search = BetheSearch(form, route, limits, unhurried, seed)
    with until_stopped(limits):
        search.run()
    lower, upper = search.leaders()
    boxed = [leaf for leaf, found in search.leaves.items() if found.box is not None]
    leaves = tuple(dict.fromkeys([*boxed, lower, upper]))
    finding = reduce(and_, (search.leaves[leaf] for leaf in leaves))
    if sweeps and finding.box is None:  # Only Ctrl-C leaves a ferromagnet without a box.
        raise KeyboardInterrupt
    interval = finding.interval.widened(form.slack).claimable()
    claim = Witness(lower=interval.lower, upper=interval.upper, **({"sweeps": sweeps} if sweeps else {}))
    if boxed and form is not model:
        search.notes.append("no box, since converting tables rounds; certify.to_ising(model) gets one")
    return BetheResult.of(
        conclude(model, form, claim, finding, unhurried),
        stop=Stop.after(
            limits, clock() - start, exact=interval.width <= 10 * (interval.rounding + form.slack)
        ),
        certificate=Certificate(
            BetheOptimum.statement, model.digest, claim, Proof("best", Witness(), leaves)
        ),
        lower_method=lower.kind,
        upper_method=upper.kind,
        rounds=search.rounds,
        seconds=clock() - start,
        notes=tuple(search.notes),
    )
