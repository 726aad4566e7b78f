"""`certify.mean_field_optimum`: a proved interval on the best value that any product distribution reaches."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from certify.api.optimum.options import require_rates, route_named
from certify.api.optimum.result import MeanFieldOptimum, OptimumResult
from certify.api.options import Evidence, observing
from certify.api.results import Stop
from certify.check.core.certificate import Certificate
from certify.check.core.limits import Limits, clock
from certify.check.core.witness import Witness
from certify.check.mean_field.statement import RULES, conclude
from certify.generate.interrupts import until_stopped
from certify.generate.mean_field.proposers import Task
from certify.generate.mean_field.search import UNLIMITED, MeanFieldSearch
from certify.generate.simplify import Simplified, simplify
from solvers.models import FactorGraph, Model
from solvers.models.polynomial import monomials
from solvers.options import checked_seed


@dataclass(frozen=True, eq=False, repr=False)
class MeanFieldResult(OptimumResult, MeanFieldOptimum):
    """A proved interval on the mean-field optimum. `plot()` draws the box, or else the interval.

    Attributes:
        lower, upper, width: the interval. Its upper end is no bound on log Z.
        lower_method, upper_method: the rule behind each end.
        box, box_width: bounds on each spin's mean at a global maximiser of the stored model, or None.
        rates: after t `sweeps` of x ← tanh(Jx + h), and with S = 2ΣJ + Σh, `a_priori_gap` = min(S/t,
            (S/⌊t/2⌋)^(4/3)) bounds the gap in value, and `a_priori_distance` = (S/t)^(1/3) that in any mean
            (Koehler 2019, Theorems 1.2 and 2.6). `computed_gap` and `computed_distance` follow the exact
            iterates, and are much smaller.
        a_priori_errors: published figures on log Z less the optimum, for reading only: "pairwise" and
            "any_order".
        notes: whether Dobrushin's condition and concavity hold, and by how much they are missed.
    """

    a_priori_errors: Mapping[str, float]
    keys_shown = "a_priori_errors"

    def _remarks(self) -> list[str]:
        if not self.a_priori_errors:
            return super()._remarks()
        figure = min(self.a_priori_errors.values())
        return [f"a-priori figure for log Z minus the optimum: {figure:.3g}", *super()._remarks()]


def mean_field_optimum(
    model: Model,
    *,
    evidence: Evidence = None,
    solver: str | None = None,
    sweeps: int | None = None,
    time: float = 10.0,
    memory: int | str | None = None,
    threads: int | None = None,
    seed: int | None = 0,
) -> MeanFieldResult:
    """Prove an interval on F*, the maximum of expected log weight plus entropy over product distributions.

    Ctrl-C returns the best one so far. Every model gets a true interval. By `upper_method`, its width is:

    - "concave", where λ_max(J) ≤ 1, as when every row sum of |J| is below 1: rounding, with a box around the
      one maximiser.
    - "ferromagnet", where J ≥ 0 and h ≥ 0 after spin flips: rounding, with a box around one maximiser.
    - "cut", where J ≥ 0 after spin flips, with any fields: it falls with time.
    - "envelope", where λ_max(J) = 1 + e: about 3e²/4 a spin at most, for small e.
    - "cells", for couplings near low rank: what the rest of them costs.
    - "log-z", for any other model: at least log Z − F*.

    The last four have a box only where the fields dominate. Evidence leaves none, and nor do tables that are
    no Ising model. At a critical point the width stays at rounding, and the box is wider.

    Args:
        evidence: observed states, as `{variable: state}` or a file.
        solver: "newton", the default, or a cvxpy solver: "scs", "ecos", "clarabel" or "highs". It only
            proposes points; docs/reference/convex-programs.md says from which programs.
        sweeps: for a ferromagnet, also prove how near that many sweeps from all-ones come, as `rates`.
        time: seconds for search and check together. Following the `sweeps` comes on top.

    >>> import certify
    >>> certify.mean_field_optimum(certify.Ising([[0, 0.5], [0.5, 0]])).width < 1e-12
    True
    """
    model = observing(model, evidence)
    seed = checked_seed(seed)
    limits, start = Limits.of(time, memory, threads), clock()
    route = route_named(solver)
    rates_claim: dict[str, Any] = (
        {} if sweeps is None else {"sweeps": sweeps, "flips": require_rates(model, sweeps)}
    )
    simplified = simplify(RULES, model.with_slack(0.0), UNLIMITED)
    # With no part left Z = 0, and that is the upper bound that the search will find.
    simplified = simplified if simplified.parts else Simplified([model.with_slack(0.0)])
    (form,) = simplified.parts
    task = Task(form, limits, np.random.default_rng(seed), None if route == "newton" else route)
    leaders = MeanFieldSearch(task)
    with until_stopped(limits):
        leaders.run()
    finding, proof = simplified.assemble([leaders.joined()])
    interval = finding.interval.widened(model.slack).claimable()
    claim = Witness(lower=interval.lower, upper=interval.upper, **rates_claim)
    return MeanFieldResult.of(
        conclude(model, claim, finding, Limits(memory=limits.memory)),
        stop=Stop.after(limits, clock() - start, exact=task.settled),
        certificate=Certificate(MeanFieldOptimum.statement, model.digest, claim, proof),
        lower_method=leaders.lower.proof.kind,
        upper_method=leaders.upper.proof.kind,
        a_priori_errors=a_priori_errors(form),
        seconds=clock() - start,
        notes=tuple(dict.fromkeys(task.notes)),
    )


def a_priori_errors(model: Model) -> dict[str, float]:
    """A-priori figures on log Z − F*, from Jain, Koehler and Mossel, The Mean-Field Approximation (2018).

    They speak of the global optimum F*, so adding one to a local optimum bounds nothing. They are for reading
    only, and no interval uses them: below 2e8 spins they exceed the trivial bounds.

    Theorem 1.1 as "pairwise" and Theorem 1.4 as "any_order", for the models to which each applies.
    """
    if isinstance(model, FactorGraph) and (np.any(model.cardinalities != 2) or model.has_zeros):
        return {}
    norms = {degree: float(np.linalg.norm(part.coefficients)) for degree, part in monomials(model).items()}
    order, count = max(norms, default=0), model.variable_count
    sizes = [(degree * norm**2) ** (1 / 3) * count ** (degree / 3) for degree, norm in norms.items()]
    largest = max(sizes, default=0.0)
    figures = {"any_order": 2000 * order * largest * math.cbrt(math.log(largest + math.e))}
    if order <= 2:
        # The paper's matrix is J/2, and holds each pair twice.
        size = count * norms.get(2, 0.0) / math.sqrt(2)
        figures["pairwise"] = 200 * size ** (2 / 3) * math.cbrt(math.log(size + math.e))
    return figures
