"""Named models, options and errors."""

import csv
import os
import signal
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import certify
import solvers
from certify.api.marginals.run import UndefinedMarginals
from certify.api.results import Stop
from certify.check.core.limits import Limits, clock
from certify.check.core.witness import Proof, Witness
from certify.check.marginals.problem import Problem
from certify.check.marginals.statement import RULES, replay
from certify.generate.marginals.clamped import Ratios
from certify.generate.scheduler.worker import Turn
from solvers import FactorGraph, Ising
from solvers.families import lattice, normal, uniform
from tests.generate.log_z.battery.cases import case
from tests.generate.marginals.truth import Truth
from tests.support import CORPUS, needs_corpus, reloaded

ROUTES = "exact", "walk-tree", "window", "ratio"
A = FactorGraph([2, 3], [((0, 1), [1, 2, 3, 4, 5, 6])])
UNEQUAL = [0, 1, 1, 0]


def proved(model, **options):
    """With time to spare, so that nothing depends on the machine's speed."""
    result = certify.marginals(model, **{"time": 600, **options})
    certify.verify(model, reloaded(result.certificate))
    return result


def walked(model, kind, level):
    proof = Proof(kind, Witness(levels=np.full(model.variable_count, level)))
    return replay(Problem(model), proof, Limits())


@pytest.mark.parametrize("route", ROUTES)
def test_a_table_is_read_the_right_way_round(route):
    result = proved(A, methods=route, pairs=[(1, 0)], events=[({1: 2}, {0: 1})])
    Truth(A).assert_all_hold(result)
    assert result.lower.flat == pytest.approx([2 / 7, 5 / 7, 5 / 21, 1 / 3, 3 / 7])
    assert result.pairs[0].upper == pytest.approx(np.array([[1, 4], [2, 5], [3, 6]]) / 21)
    assert 0.4 in result.events[0]
    assert result.width < 1e-10
    assert result.methods == (route,)


@pytest.mark.parametrize("route", ROUTES)
def test_hard_zeros_and_evidence_give_exact_ends(route):
    forced = FactorGraph([2, 2], [((0,), [0, 1]), ((0, 1), [1, 0, 0, 1])])
    result = proved(forced, methods=route)
    assert result.lower.tolist() == result.upper.tolist() == [[0, 1], [0, 1]]
    observed = proved(A.given({1: 2}), methods=route)
    assert observed.lower[1].tolist() == observed.upper[1].tolist() == [0, 0, 1]
    assert observed.lower[0][0] <= 1 / 3 <= observed.upper[0][0]


def test_an_impossible_state_that_propagation_misses_is_exactly_zero():
    triangle = [((0, 1), UNEQUAL), ((1, 2), UNEQUAL), ((0, 2, 3), [0, 1, 1, 1, 1, 1, 0, 1])]
    for route in "exact", "window", "ratio":
        result = proved(FactorGraph([2] * 4, triangle), methods=route)
        assert result.lower[3].tolist() == result.upper[3].tolist() == [0, 1]


def test_marginals_are_undefined_when_z_is_zero():
    impossible = FactorGraph([2, 2], [((0, 1), [1, 0, 0, 1])])
    triangle = FactorGraph([2] * 3, [(edge, UNEQUAL) for edge in ((0, 1), (1, 2), (0, 2))])
    for model in impossible.given({0: 0, 1: 1}), triangle:
        with pytest.raises(UndefinedMarginals, match="Z = 0, so the marginals are undefined"):
            certify.marginals(model, time=600)
    with pytest.raises(UndefinedMarginals, match="evidence has probability 0"):
        certify.marginals(impossible, events=[({0: 0}, {0: 0, 1: 1})], time=600)
    unsure = proved(triangle, methods="walk-tree")
    assert not unsure.defined
    assert "if Z > 0" in str(unsure)
    forged = Witness(**{**unsure.certificate.claim.arrays, "defined": True})
    with pytest.raises(certify.Rejected):
        certify.verify(triangle, replace(unsure.certificate, claim=forged))


@pytest.mark.parametrize("route", ["exact", "walk-tree"])
def test_a_star_of_high_degree(route):
    star = FactorGraph([2] * 2001, [((0, leaf), [2, 1, 1, 2]) for leaf in range(1, 2001)])
    result = proved(star, methods=route, variables=[0, 7], pairs=[(7, 0)])
    assert result.pairs[0].correlation == pytest.approx((1 / 3, 1 / 3))
    for variable in 0, 7:
        assert 0.5 - 1e-8 < result.lower[variable][0] <= 0.5 <= result.upper[variable][0] < 0.5 + 1e-8


def test_three_states_need_free_leaves():
    """Pinning the leaves that close the cycle gives at most 0.555499 here."""
    tables = [5, 1, 5, 1, 1, 5, 1, 5, 1], [5, 1, 1, 5, 1, 5, 1, 5, 1], [5, 5, 1, 5, 1, 5, 5, 5, 1]
    model = FactorGraph([3] * 3, zip([(0, 1), (1, 2), (2, 0)], tables, strict=True))
    for route in ROUTES:
        result = proved(model, methods=route)
        assert result.lower[0][0] <= 0.6 <= result.upper[0][0]
        assert result.width < (0.9 if route == "walk-tree" else 1e-10)


def test_a_unique_fixed_point_can_be_far_from_the_truth():
    model = Ising.from_edges([0, 1, 0, 0], [1, 2, 2, 3], [2, 2, 2, 0.75], [0, -0.3, -0.3, 2.5])
    for route in ROUTES:
        result = proved(model, methods=route)
        assert (result.lower[3][0], result.upper[3][0]) == pytest.approx((0.013516, 0.013516), abs=1e-6)
    # Free leaves hold both the truth and the belief of 0.002723; without them only the belief is left.
    free = walked(model, "walk-tree", 400)
    assert free.lower[6] < 0.002723 < 0.013516 < free.upper[6]


def test_a_window_takes_every_boundary_state():
    """All-plus and all-minus boundaries both give 1/2 here."""
    model = Ising.from_edges([0, 0], [1, 2], [1, -1], [0, 3, -3])
    witness = Witness(targets=[1, 0, 0], variables=np.zeros(0, int), offsets=[0, 0])
    box = replay(Problem(model), Proof("window", witness), Limits())
    assert (box.lower[1], box.upper[1]) == pytest.approx((1 / (1 + np.e**4), 1 / (1 + np.e**-4)))


def test_weitz_is_exact_on_the_hard_core_model():
    grid = lattice((3, 3))
    model = FactorGraph([2] * 9, [(edge, [1, 2, 2, 0]) for edge in zip(grid.i, grid.j, strict=True)])
    result = proved(model, methods="walk-tree", pairs=[(0, 1), (0, 8)])
    Truth(model).assert_all_hold(result)
    assert result.width < 1e-10
    assert result.defined


def test_deeper_walks_narrow_and_meet_the_exact_answer():
    model = lattice((8, 8), uniform(-0.4, 0.4), normal(0, 0.2))
    exact = proved(model, methods="exact")
    for kind, levels, goal in ("weitz", (8, 40, 72), 2e-3), ("walk-tree", (8, 20, 36), 0.1):
        boxes = [walked(model, kind, level) for level in levels]
        medians = [np.median(box.upper - box.lower) for box in boxes]
        assert medians[0] > medians[1] > medians[2] < goal
        assert all(np.all((box.lower <= exact.upper.flat) & (exact.lower.flat <= box.upper)) for box in boxes)


def test_without_fields_marginals_are_a_half_at_any_temperature():
    result = proved(lattice((70, 70), normal(0, 3)))
    assert np.all((result.lower.flat <= 0.5) & (result.upper.flat >= 0.5))
    assert (result.stop, result.width < 1e-12) == (Stop.EXACT, True)
    with pytest.raises(certify.Rejected, match="without fields"):
        replay(Problem(Ising([[0]], [1e-300])), Proof("symmetry", Witness()), Limits())


def test_slack_is_paid_twice_in_odds():
    result = proved(Ising([[0]]).with_slack(0.1), events=[{0: 1}])
    ends = pytest.approx((1 / (1 + np.e**0.2), 1 / (1 + np.e**-0.2)))
    assert (result.lower[0][1], result.upper[0][1]) == ends
    assert (result.events[0].lower, result.events[0].upper) == ends


def test_correlations_on_a_long_chain():
    model = lattice((20_000,), 0.5)
    result = proved(model, pairs=[(5, 6), (100, 103), (19_999, 19_997)])
    for pair, distance in zip(result.pairs, (1, 3, 2), strict=True):
        for lower, upper in pair.correlation, pair.covariance:
            assert lower <= np.tanh(0.5) ** distance <= upper < lower + 1e-7
    assert np.asarray(result.lower).shape == (20_000, 2)
    assert len(proved(lattice((3, 3)), pairs="edges").pairs) == 12


def test_little_memory_is_honoured():
    model = lattice((15, 15), normal(), normal())
    result, ample = proved(model, memory="3M", methods="exact"), proved(model, methods="exact")
    certify.verify(model, result.certificate, memory="3M")
    assert result.width < 1e-9
    assert np.all((result.lower.flat <= ample.upper.flat) & (ample.lower.flat <= result.upper.flat))
    with pytest.raises(certify.LimitReached):
        certify.verify(model, ample.certificate, memory="1M")


def test_width_time_and_interrupts_end_the_run():
    model = lattice((70, 70), uniform(-0.2, 0.2), normal(0, 0.2))
    narrow = proved(model, width=0.01, pairs=[(0, 1)], events=[({71: 1}, {72: 0})])
    assert (narrow.stop, narrow.width <= 0.01) == (Stop.WIDTH, True)
    assert proved(model, time=1e-4).stop is Stop.TIME
    cut = proved(model, progress=lambda _: os.kill(os.getpid(), signal.SIGINT))
    assert cut.stop is Stop.INTERRUPTED
    assert cut.widths.min() < 1


def test_a_long_event_is_a_quotient():
    model = case("glass", 0)[0]
    result = proved(model, variables=[], events=[(dict.fromkeys(range(6), 1), {7: 0}), ({0: 1}, {0: 0})])
    Truth(model).assert_all_hold(result)
    assert [proof.kind for proof in result.certificate.proof.children[1].children] == ["quotient"]
    assert result.width < 1e-10
    assert result.events[1].upper == 0


def test_names_are_kept():
    model = A.described(variable_names=("rain", "road"), state_names=(("no", "yes"), ("dry", "damp", "wet")))
    result = proved(model, variables=["road"], events=[({"rain": "yes"}, {"road": "wet"})])
    assert result.lower["road", "wet"] == result.lower["road"][2] == result.lower[-1][2] > 0.42
    assert "P(rain = yes | road = wet) in [0.6666666666, 0.6666666667]" in str(result)
    with pytest.raises(ValueError, match="read-only"):
        result.lower[0][0] = 1


@pytest.mark.parametrize(
    "options",
    [
        *({"variables": value} for value in ([2], ["rain"], [0.5])),
        *({"pairs": value} for value in ([(0, 0)], [0, 1], [(0, 1, 1)], "all", [(0, -1)])),
        *({"events": value} for value in ([{}], [{0: 2}], [3], [({0: 1}, {1: 0}, {})])),
        *({"methods": value} for value in ([], "bethe")),
        *({name: -1} for name in ("time", "width", "memory", "seed", "threads")),
    ],
)
def test_bad_options_are_refused(options):
    with pytest.raises(certify.InputError):
        certify.marginals(A, **options)


@needs_corpus
@pytest.mark.parametrize(
    "name", ["Grids_12", "Promedus_26", "Pedigree_11", "ObjectDetection_11", "linkage_26"]
)
def test_published_marginals_are_met(name):
    with (CORPUS / "references.tsv").open() as table:
        row = next(row for row in csv.DictReader(table, delimiter="\t") if f"/{name}.uai" in row["marginals"])
    model = solvers.read(
        CORPUS / row["model"], evidence=CORPUS / row["evidence"] if row["evidence"] else None
    )
    result = certify.marginals(model, time=600)
    numbers = np.array((CORPUS / row["marginals"]).read_text().split()[2:], float)
    published = np.delete(numbers, result.lower.offsets[:-1] + np.arange(model.variable_count))
    assert result.width < 1e-9
    assert np.abs(published - result.lower.flat).max() < 5.1e-7  # They have six digits.


def test_every_rule_is_stored_and_specified():
    def kinds(proof):
        return {proof.kind}.union(*map(kinds, proof.children))

    root = Path(__file__).parents[3]
    paths = (root / "tests/stored").glob("marginals*.cert")
    stored = set().union(*(kinds(certify.Certificate.load(path).proof) for path in paths))
    page = "".join(path.read_text("utf-8") for path in (root / "docs/proofs").glob("*.md"))
    for name in (*RULES.names, "chain", "quotient"):
        assert name in stored
        assert f"## `{name}`" in page


@pytest.mark.parametrize(("shape", "is_swept"), [((12, 12), True), ((6, 6, 6), False)])
def test_ratios_forecast_a_finish_where_a_boundary_sweep_applies(shape, is_swept):
    route = Ratios(Problem(lattice(shape, 0.44, 0.01)), np.random.default_rng(0))
    route.expect(1)
    route.improve(Turn(clock(), Limits(), targets=np.array([5])))
    assert (route.forecast(Limits()).to_finish is not None) == is_swept


def test_ratios_use_a_turn_that_is_all_the_time_left():
    problem, limits = Problem(lattice((3, 3), 0.4, 0.1)), Limits.of(time=600)
    route = Ratios(problem, np.random.default_rng(0))
    route.improve(Turn(limits.deadline, limits, targets=np.array([4]), widths=np.ones(9)))
    assert route.found.box.widths(problem.offsets)[4] < 1e-9
