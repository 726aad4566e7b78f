"""`certify.log_z` as a whole: options, limits, interruption and what the result says."""

import itertools
import math
import tracemalloc

import numpy as np
import pytest
from flint import arb

import certify
from certify.api.results import Stop
from certify.check.core.limits import Limits
from certify.check.tables.factors import with_factors
from certify.generate.log_z.contest import LogZContest
from solvers import FactorGraph, Ising, families
from tests.generate.log_z.battery.cases import FAMILIES, case
from tests.support import assert_holds, log_sum_exp, reloaded


def clique(spins, coupling=0.02):
    """Too wide for elimination, with an answer by counting."""
    terms = (
        arb(math.comb(spins, k)).log() + arb(coupling) * ((2 * k - spins) ** 2 - spins) / 2
        for k in range(spins + 1)
    )
    return Ising(coupling * (1 - np.eye(spins))), log_sum_exp(terms)


@pytest.mark.parametrize("family", FAMILIES)
def test_small_models_come_out_exact_by_default(family):
    for seed in range(10):
        model, truth = case(family, seed)
        result = certify.log_z(model, time=600)
        assert_holds(certify.verify(model, reloaded(result.certificate)), truth)
        assert result.stop is Stop.EXACT
        assert result.width <= 1e-9 or family == "extreme_couplings"


def test_many_components_are_each_solved():
    block, truth = case("dense", 0)
    shifts = np.repeat(np.arange(40) * 9, len(block.J))
    model = Ising.from_edges(
        np.tile(block.i, 40) + shifts,
        np.tile(block.j, 40) + shifts,
        np.tile(block.J, 40),
        np.tile(block.h, 40),
    )
    result = certify.log_z(model, time=600)
    assert_holds(certify.verify(model, result.certificate), 40 * truth)
    assert result.width < 1e-9


def test_a_long_chain_is_summed_out():
    result = certify.log_z(families.lattice(100_000, 0.5), time=600)
    assert_holds(result, arb(2).log() + 99_999 * (2 * arb(0.5).cosh()).log())
    assert result.width < 1e-7


def test_a_dense_core_that_summing_out_leaves_goes_to_the_dense_methods():
    core = families.sherrington_kirkpatrick(90, 0.5)
    tails = np.arange(9000)
    model = Ising.from_edges(
        np.r_[core.i, tails], np.r_[core.j, tails + 90], np.r_[core.J, np.ones(9000)], np.zeros(9090)
    )
    result = certify.log_z(model, width=1, time=600)
    assert result.stop is Stop.WIDTH
    assert result.upper_method in ("quadratic", "regularity")


def test_the_interval_only_narrows_and_is_reported_as_it_does():
    (model, truth), steps = clique(90), []
    result = certify.log_z(model, time=0.5, progress=steps.append)
    assert tuple(steps) == result.history[:-1]
    for earlier, later in itertools.pairwise(result.history):
        assert earlier.lower <= later.lower and later.upper <= earlier.upper
    for interval in result, *result.by_method.values():
        assert_holds(interval, truth)


def test_width_stops_the_run_as_soon_as_it_is_met():
    result = certify.log_z(families.lattice((40, 40), families.normal(0, 0.3), 0.1), width=30, time=600)
    assert result.stop is Stop.WIDTH
    assert result.width <= 30 < result.history[-3].width


def test_the_memory_limit_is_kept():
    model, truth = clique(60)
    certify.log_z(model, time=0.3, memory="100M")  # Loading kernels and libraries is not working memory.
    tracemalloc.start()
    result = certify.log_z(model, time=1, memory="100M")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100 * 2**20
    assert_holds(certify.verify(model, result.certificate, memory="100M"), truth)


@pytest.mark.parametrize("step", [1, 2, 3, 5, 8, 13, 21, 34, 55])
def test_an_interruption_at_any_step_leaves_a_certified_interval(step, monkeypatch):
    (model, truth), calls = clique(45), itertools.count(1)

    def interrupt(self):
        if next(calls) == step + 1:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Limits, "require_time", interrupt)
        result = certify.log_z(model, time=5)
    assert_holds(certify.verify(model, result.certificate), truth)
    assert result.stop in (Stop.INTERRUPTED, Stop.EXACT)


def test_no_time_at_all_gives_the_trivial_interval():
    model, truth = clique(60)
    result = certify.log_z(model, time=1e-9)
    assert_holds(result, truth)
    assert (result.lower_method, result.upper_method, result.stop) == ("trivial", "trivial", Stop.TIME)


def test_a_side_that_the_method_does_not_give_is_trivial():
    result = certify.log_z(case("glass", 0)[0], methods="Mean_Field", size=5)
    assert (result.lower_method, result.upper_method) == ("mean-field", "trivial")


def test_a_method_that_does_not_apply_says_why():
    assert "too dense" in certify.log_z(clique(100)[0], methods=["exact"]).notes[0]


@pytest.mark.parametrize(
    "options",
    [
        *({"time": value} for value in (0, -1, math.nan, "10")),
        *({"memory": value} for value in ("lots", 100, -1)),
        *({"methods": value} for value in ([], ["magic"], 3)),
        *({name: -1} for name in ("width", "seed", "threads")),
        {"size": 3},
    ],
)
def test_bad_options_are_refused(options):
    with pytest.raises(certify.InputError):
        certify.log_z(FactorGraph([2]), **options)


def test_a_path_is_not_a_model():
    with pytest.raises(certify.InputError, match=r"certify\.read"):
        certify.log_z("model.uai")


def test_thousands_of_tiny_components_are_summed_out_at_once():
    (block, truth), count = clique(6, 0.3), 3000
    shifts = np.repeat(np.arange(count) * 6, len(block.J))
    i, j, J = (np.tile(array, count) for array in (block.i, block.j, block.J))
    model = Ising.from_edges(i + shifts, j + shifts, J, np.zeros(6 * count))
    result = certify.log_z(model, time=600)
    assert_holds(certify.verify(model, result.certificate), count * truth)
    assert result.width < 1e-8
    assert len(result.certificate.to_bytes()) < 50_000


def test_truncation_goes_on_smaller_when_its_tables_outgrow_the_memory():
    model = families.random_regular(1000, 3, families.signs(0.5), 0.1)
    result = certify.log_z(model, methods="truncation", memory="5M", time=60, threads=1)
    assert result.stop is Stop.EXHAUSTED
    assert certify.verify(model, result.certificate, memory="5M").width < 40
    assert "fill the memory" in result.notes[0]


def test_a_note_says_why_the_usual_leader_does_not_apply():
    model = families.potts((48, 48), 3, 1.0)
    contest = LogZContest(with_factors(model, [11], np.arange(11), np.zeros(3**11)), Limits())
    contest.enter(["truncation"], 0)
    assert contest.ruled_out() == {"truncation": "a factor's variables need more than 20 binary digits"}
