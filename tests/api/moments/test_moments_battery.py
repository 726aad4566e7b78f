"""Containment and tightness of means and variances, against enumeration in Arb."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from flint import arb

import certify
from certify.api.results import Stop
from certify.check.core.witness import Proof, Witness
from certify.check.moments.observable import Observable, tilted
from solvers import FactorGraph, Ising, families, scaled, to_factor_graph
from solvers.families import lattice
from solvers.kaufman import CRITICAL_COUPLING
from tests.campaign.cases import as_stored
from tests.campaign.stopping import ticking
from tests.campaign.truth import Truth
from tests.support import assert_holds, reloaded

GLASS = families.sherrington_kirkpatrick(7, h=families.normal(0, 0.3), seed=3)
GRID = families.torus((3, 3), J=0.2)
MODELS = {
    "glass": GLASS,
    "warm": scaled(GLASS, 0.3),
    "negative-beta": scaled(GLASS, -0.7),
    "no-field": GRID,
    "no-field-tables": to_factor_graph(GRID),
    "evidence": GLASS.given({0: 1, 3: 0}),
    "zeros": FactorGraph(
        [2, 3, 2], [((0, 1), [1, 0, 3, 0, 0.01, 6]), ((2, 1), [2, 1, 5, 0, 1, 1])], offset=-4
    ),
    "many-states": families.potts(3, 7, 0.8, families.normal()),
    "cold": families.lattice(6, J=4.0, h=0.3),
}
SUMS = {"energy": "energy", "magnetisation": "magnetisation", "own": [{1: 1}, ({0: 1, 2: 0}, -2.5), {2: 1}]}
CASES = [
    (name, of)
    for name in MODELS
    for of in SUMS
    if of != "magnetisation" or name not in ("zeros", "many-states")
]


def truth_of(model, of, beta=1.0):
    """By the definitions, and not by the observable's own terms."""
    truth = Truth(as_stored(model))
    states = np.indices(model.cardinalities)
    if of == "energy":
        return truth.moments(truth._logs / -arb(beta))
    own = 1.0 * (states[1] == 1) - 2.5 * (states[0] == 1) * (states[2] == 0) + (states[2] == 1)
    values = (2.0 * states - 1).sum(axis=0) if of == "magnetisation" else own
    return truth.moments(np.vectorize(arb, [object])(values))


def proved(model, of, meant=None, **options):
    result = certify.moments(model, SUMS[of], threads=1, **options)
    mean, variance = truth_of(meant or model, of, model.description.beta)
    # No ball lies within the [0, 0] that symmetry gives.
    assert_holds(result.mean, arb(0) if abs(mean) < 1e-40 else mean)
    assert_holds(result.variance, variance)
    replayed = certify.verify(model, reloaded(result.certificate))
    assert replayed.to_dict().items() <= result.to_dict().items()
    return result, float(variance)


@pytest.mark.parametrize(("name", "of"), CASES)
def test_a_default_run_is_narrow_and_true(name, of):
    result, variance = proved(MODELS[name], of, time=600)
    assert result.mean.width < 1e-7 and result.variance.width < 1e-5 * variance + 1e-7


@pytest.mark.parametrize("of", SUMS)
@pytest.mark.parametrize(("method", "size"), [("truncation", 4), ("mini-bucket", 3), ("mean-field", 3)])
def test_small_methods_give_true_intervals_near_the_best_for_their_width(method, size, of):
    model = scaled(families.torus((3, 3), J=families.signs(), h=0.3), 0.1)
    result, variance = proved(model, of, methods=method, size=size)
    width = result.log_z.width
    assert width > 1e-7, "the method is meant to be inexact here"
    assert result.mean.width < 2.5 * np.sqrt(8 * width * variance)
    assert width > 0.01 or result.variance.width < 6 * np.sqrt(width) * variance


@pytest.mark.parametrize("of", SUMS)
@pytest.mark.parametrize("sign", [-1, 1])
def test_slack_is_paid_once(of, sign):
    """What was meant is at the edge of the slack. Paying in each probe would cost its square root."""
    slack = 2.0**-12
    meant = Ising.from_edges(GLASS.i, GLASS.j, GLASS.J, GLASS.h + sign * slack * (np.arange(7) == 1))
    result, variance = proved(GLASS.with_slack(1.001 * slack), of, meant, time=600)
    assert result.variance.width < 10 * slack * variance


def test_the_critical_grid():
    grid = scaled(families.lattice((16, 16)), CRITICAL_COUPLING)
    for of in "energy", "magnetisation":
        variance = certify.moments(grid, of, time=600).variance
        assert variance.width < 1e-5 * variance.lower


def test_symmetry_gives_the_mean_and_halves_the_work():
    for model in GRID, to_factor_graph(GRID):
        result = certify.moments(model, "magnetisation", time=600)
        assert result.mean.width == 0 and len(result.certificate.proof.children) == 1 + len(result.distances)
    with pytest.raises(certify.Rejected, match="symmetry"):
        other = Ising.from_edges(GRID.i, GRID.j, GRID.J, np.full(9, 1e-300))
        certify.verify(other, replace(result.certificate, digest=other.digest))


def test_a_width_ends_the_run_early():
    result = certify.moments(families.torus((24, 24), J=0.1), width=0.5, methods="truncation", time=600)
    assert 1e-3 < result.width <= 0.5 and result.stop.name == "WIDTH"


@pytest.mark.parametrize("name", ["log_z", "mean", "variance"])
def test_a_narrower_claim_is_rejected(name):
    certificate = certify.moments(GLASS, methods="exact", size=0).certificate
    claim = dict(certificate.claim.arrays)
    for end in claim[name]:
        with pytest.raises(certify.Rejected, match="proves only"):
            certify.verify(GLASS, replace(certificate, claim=Witness(**claim | {name: [end, end]})))


def test_a_claim_has_room_for_another_expm1(monkeypatch):
    runs = [certify.moments(GLASS, methods=name, size=3) for name in ("exact", "mini-bucket", "mean-field")]
    expm1 = np.expm1
    for factor in 1 - 2.0**-50, 1 + 2.0**-50:
        monkeypatch.setattr(np, "expm1", lambda x, factor=factor: expm1(x) * factor)
        assert all(certify.verify(GLASS, run.certificate).variance == run.variance for run in runs)


@pytest.mark.parametrize("tables", [False, True])
@pytest.mark.parametrize("of", ["energy", "magnetisation"])
def test_a_tilt_pays_for_its_rounding(of, tables):
    model = to_factor_graph(GLASS) if tables else GLASS
    observable = Observable.energy(model, 0.3) if of == "energy" else Observable.magnetisation(model)
    weights, values = (Truth(as_stored(one))._logs for one in (model, observable.terms))
    if of == "energy":
        assert max(abs(gap) for gap in (values + weights / arb("0.3")).flat) < observable.terms.slack < 1e-13
    result = tilted(model, observable.without_slack(), 0.7)
    gaps = Truth(as_stored(result))._logs - weights - values * arb(0.7)
    assert max(abs(gap) for gap in gaps.flat) < result.slack < 1e-13


def test_a_decimal_weight_is_the_decimal():
    certain = FactorGraph([2], [((0,), [0, 1])])
    assert_holds(certify.moments(certain, [({0: 1}, Fraction("0.1"))]).mean, arb("0.1"))


@pytest.mark.parametrize(
    ("part", "change", "message"),
    [
        ("witness", {"distances": [0.2, 0.1]}, "do not rise"),
        ("witness", {"distances": [0.0]}, "do not rise"),
        ("witness", {"distances": np.arange(1.0, 10)}, "too many"),
        ("witness", {"distances": [1e110]}, "too large"),
        ("witness", {"mirrored": 1}, "symmetry"),
        ("claim", {"quantity": 0, "beta": 0.0}, "β = 0"),
        ("claim", {"quantity": 0, "beta": 1e-300}, "too large"),
        ("claim", {"quantity": 1}, "two states"),
        ("claim", {"tables": [0, -np.inf, 0]}, "outside"),
        ("claim", {"variables": [0]}, "do not fit"),
        ("claim", {"slack": -1.0}, "do not fit"),
    ],
)
def test_the_hypotheses_are_checked(part, change, message):
    model = MODELS["zeros"]
    certificate = certify.moments(model, {1: 1}, methods="exact", size=0).certificate
    if part == "claim":
        certificate = replace(certificate, claim=Witness(**certificate.claim.arrays | change))
    else:
        proof = certificate.proof
        witness = Witness(**proof.witness.arrays | change)
        certificate = replace(certificate, proof=Proof("tilts", witness, proof.children[:3]))
    with pytest.raises(certify.Rejected, match=message):
        certify.verify(model, certificate)


def test_a_run_with_no_time_for_all_its_tilts_is_not_called_exact():
    model, stops = lattice(12, 0.5, 0.2), set()
    for readings in np.geomspace(30, 3000, 12):
        with ticking(1e-3):
            result = certify.moments(model, time=readings * 1e-3, methods="exact", threads=1)
        stops.add((result.stop is Stop.EXACT, result.variance.width < 1e-4))
    assert {(True, True), (False, False)} <= stops and (True, False) not in stops
