"""A slice of the soundness campaign, and proof that its judges can tell a false statement."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

import certify
from certify.check.core.interval import Interval
from tests.campaign import cases, forgeries, large_cases, models
from tests.campaign.judges import judge
from tests.campaign.large_truth import LargeTruth
from tests.campaign.subjects import SUBJECTS
from tests.campaign.truth import FalseStatement, Truth
from tests.support import true_log_z


@pytest.mark.parametrize("subject", SUBJECTS)
def test_a_model_of_each_family(subject):
    seeds = range(len(SUBJECTS[subject].families))
    assert Counter(label for seed in seeds for label in models.trial(subject, seed))["true"]


@pytest.mark.parametrize("subject", SUBJECTS)
def test_altered_certificates(subject):
    counts = Counter(label for seed in range(40) for label in forgeries.trial(subject, seed))
    assert counts["true"]
    assert counts["rejected"]


@pytest.mark.parametrize("family", cases.ALL[:-1])
def test_the_reference_agrees_with_plain_enumeration(family):
    case = family(np.random.default_rng(1))
    truth, stored = Truth(case).log_z, true_log_z(case.model)
    assert truth == stored or not abs(truth - stored) > case.model.slack


@pytest.mark.parametrize("family", [cases.glass, cases.decimal_spins, cases.tables, cases.zeros, cases.gates])
def test_the_reference_for_large_models_holds_that_of_arb(family):
    for seed in range(4):
        case = family(np.random.default_rng(seed))
        (fine, quick), last = (Truth(case), LargeTruth(case)), case.model.variable_count - 1
        if fine.peak is None:
            assert quick.peak is None and quick.log_z == fine.log_z
            continue

        def numbers(truth, last=last):
            odds = [*truth.outcome_odds([last, 0]), truth.odds([(last, 0)], [(0, 0)])]
            chances = [inside / (inside + outside) for inside, outside in odds if inside + outside > 0]
            return truth.log_z, truth.peak, *truth.moments_of(truth.case), *chances

        for ball, number in zip(numbers(quick), numbers(fine), strict=True):
            assert ball.overlaps(number) and ball.rad() < 1e-9 * (1 + abs(number))


@pytest.mark.parametrize("family", large_cases.ALL)
def test_a_large_family_has_its_stated_size(family):
    for seed in range(3):
        states = family(np.random.default_rng(seed)).model.cardinalities.prod()
        assert large_cases.FEWEST_STATES <= states <= large_cases.MOST_STATES


@pytest.mark.parametrize("subject", ["log-z/truncation", "marginal-rule/paused", "moments", "most-probable"])
def test_a_large_model(subject):
    assert any({"true", "inexact"} <= set(models.trial(f"large/{subject}", seed)) for seed in range(20))


@pytest.mark.parametrize("call", [certify.log_z, certify.mean_field_optimum, certify.bethe_optimum])
def test_an_interval_just_beside_the_truth_is_caught(call):
    case = cases.critical_bethe(np.random.default_rng(0))
    result, truth = call(case.model, time=600), Truth(case)
    kind, proof = result.certificate.statement, result.certificate.proof
    assert result.width < 1e-10
    assert judge(kind, result, truth, proof) == "true"
    assert judge(kind, Interval(), truth, proof) == "true"
    with pytest.raises(FalseStatement):
        judge(kind, Interval(upper=result.lower), truth, proof)
    if kind == "log-z":
        with pytest.raises(FalseStatement):
            judge(kind, Interval(lower=result.upper), truth, proof)
    else:
        assert judge(kind, Interval(lower=result.upper), truth, proof) == "undecided"


def test_a_probability_just_beside_the_truth_is_caught():
    case = cases.tables(np.random.default_rng(0))
    result = certify.marginals(case.model, time=600)
    for box in replace(result.box, lower=result.box.upper), replace(result.box, upper=result.box.lower):
        with pytest.raises(FalseStatement):
            judge("marginals", replace(result, box=box), Truth(case), result.certificate.proof)
