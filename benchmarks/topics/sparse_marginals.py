"""`certify.marginals` on the sparse reference models, and on a few targets beside clamping by hand."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit, logsumexp

import certify
import solvers
from benchmarks.common import print_table, timed
from benchmarks.models import REFERENCE, shuffled
from solvers.families import hard_core, lattice, normal, potts, torus
from solvers.models import Model

SPARSE = ("ferro32", "glass32", "weak100", "rfim100", "cube10", "rrg1000")
SECONDS_A_QUESTION = 2.0
# A model, and the event whose probability is asked for.
QUESTIONS = {
    "16×16 torus, J = 0.6, h = 0.01": (partial(torus, (16, 16), 0.6, 0.01), {0: 1}),
    "300×300 torus, J = 0.6, h = 0.01": (partial(torus, (300, 300), 0.6, 0.01), {0: 1}),
    "cube10": (REFERENCE["cube10"], {555: 1}),
    "cube10, two spins": (REFERENCE["cube10"], {0: 1, 555: 1}),
    "cube10, three spins": (REFERENCE["cube10"], {0: 1, 555: 1, 556: 0}),
    "8×8×8 ferromagnet with no field, two spins": (partial(lattice, (8, 8, 8), 0.3), {0: 1, 292: 1}),
    "sk100": (REFERENCE["sk100"], {0: 1}),
    "24×24 Potts model, 3 states": (partial(potts, (24, 24), 3, 0.9, normal(0, 0.1)), {300: 0}),
    "30×30 hard squares": (partial(hard_core, (30, 30), 2.0), {465: 1}),
}


def all_marginals(names: Iterable[str] = SPARSE) -> Iterator[tuple[Any, ...]]:
    for name in names:
        model = shuffled(REFERENCE[name](seed=0))
        result, seconds = timed(partial(certify.marginals, model))
        yield (
            name,
            float(np.median(result.widths)),
            result.width,
            seconds,
            len(result.certificate.to_bytes()) / 2**20,
        )


def audits(names: Iterable[str] = SPARSE) -> Iterator[tuple[Any, ...]]:
    for name in names:
        beliefs = solvers.belief_propagation(model := shuffled(REFERENCE[name](seed=0))).marginals
        result, seconds = timed(partial(certify.audit, model, beliefs=beliefs, tolerance=0.01))
        yield name, result.verdict, seconds


def _by_hand(model: Model, event: dict[int, int]) -> float:
    """The width from one `log_z` for each state of a lone variable, or else for the event and the model."""
    if len(event) > 1:
        part, whole = (certify.log_z(m, time=SECONDS_A_QUESTION / 2) for m in (model.given(event), model))
        return float(np.exp(min(part.upper - whole.lower, 0)) - np.exp(part.lower - whole.upper))
    ((variable, state),) = event.items()
    states = model.cardinalities[variable]
    runs = [
        certify.log_z(model.given({variable: s}), time=SECONDS_A_QUESTION / states) for s in range(states)
    ]
    own = runs.pop(state)
    least, most = logsumexp([(run.lower, run.upper) for run in runs], axis=0)
    return float(expit(own.upper - least) - expit(own.lower - most))


def _as_a_target(model: Model, event: dict[int, int]) -> float | str:
    ask = partial(certify.marginals, model, time=SECONDS_A_QUESTION)
    if len(event) == 1:
        return ask(variables=list(event)).width
    if len(event) == 2:
        pair = ask(variables=[], pairs=[list(event)]).pairs[0]
        return float((pair.upper - pair.lower)[tuple(event.values())])
    return ""


def few_targets(names: Iterable[str] = QUESTIONS) -> Iterator[tuple[Any, ...]]:
    for build, event, name in ((*QUESTIONS[name], name) for name in names):
        model = build()
        answer = certify.marginals(model, time=SECONDS_A_QUESTION, variables=[], events=[event]).events[0]
        yield name, _by_hand(model, event), _as_a_target(model, event), answer.upper - answer.lower


def warm_up() -> None:
    for build, event in QUESTIONS.values():
        certify.marginals(build(), variables=list(event), time=0.5)
        certify.log_z(build().given(event), time=0.3)


def run() -> None:
    warm_up()
    print_table(["model", "median width", "largest", "seconds", "certificate, MB"], all_marginals())
    print_table(["model", "BP at 0.01", "seconds"], audits())
    print_table(["model", "by hand", "as a variable or pair", "as an event"], few_targets())
