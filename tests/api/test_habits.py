"""What users of pandas, pgmpy and scikit-learn try first."""

import math
import pickle

import networkx as nx
import numpy as np
import pytest

import certify
import solvers
from certify import families
from solvers.choices import CHOICES
from solvers.models.conventions import CONVENTIONS

WEATHER = certify.FactorGraph([2, 3], [((0, 1), [[1, 2, 3], [4, 5, 6]])]).described(
    variable_names=["rain", "wind"], state_names=[["no", "yes"], ["calm", "breeze", "gale"]]
)
RAIN = {"rain": "yes"}


@pytest.mark.parametrize("call", ["log_z", "marginals", "moments", "convergence", "mean_field_optimum"])
def test_evidence_is_the_same_as_given(call):
    result = getattr(certify, call)(WEATHER, evidence=RAIN)
    assert result.certificate.digest == WEATHER.given(RAIN).digest
    assert certify.verify(WEATHER, result.certificate, evidence=RAIN).statement == result.statement


def test_evidence_in_the_other_calls(tmp_path):
    (tmp_path / "seen.txt").write_text("rain=yes\n")
    assert math.log(15) in certify.log_z(WEATHER, evidence=tmp_path / "seen.txt")
    assert certify.audit(WEATHER, log_z=math.log(15), evidence=RAIN)
    assert math.log(15) in certify.sweep(WEATHER, [1], evidence=RAIN).points[0].log_z
    assert math.log(15) in certify.report(WEATHER, evidence=RAIN).log_z
    assert math.log(6 / 15) in certify.log_likelihood(WEATHER, [["yes", "gale"]], evidence=RAIN)
    assert certify.sample(WEATHER, 20, evidence=RAIN).states[:, 0].all()


def test_results_by_name():
    result, estimate = certify.marginals(WEATHER), solvers.belief_propagation(WEATHER)
    lower, upper = result
    assert list(result["wind"]) == ["calm", "breeze", "gale"] and 9 / 21 in result["wind"]["gale"]
    assert (
        tuple(result["rain", True]) == (lower["rain"]["yes"], upper["rain"][1]) == (lower[0][1], upper[0, 1])
    )
    assert estimate["rain"]["yes"] == estimate.marginals["rain"][True] == pytest.approx(15 / 21)
    assert type(lower["rain"] * 2) is np.ndarray and pickle.loads(pickle.dumps(estimate))["rain", "no"] < 0.5
    with pytest.raises(certify.InputError, match="maybe"):
        lower["rain"]["maybe"]


def test_frames_keep_the_users_own_labels():
    model = certify.from_networkx(nx.grid_2d_graph(2, 2), convention="ising", weight=0.5)
    frame = certify.marginals(model, variables=[(1, 0)]).to_pandas()
    assert frame.index.get_level_values("variable").tolist() == [(1, 0), (1, 0)]
    assert np.all((frame["lower"] <= 0.5) & (frame["upper"] >= 0.5))
    beliefs = solvers.belief_propagation(WEATHER).to_pandas()
    assert beliefs.loc[("wind", "gale"), "belief"] == pytest.approx(9 / 21)


def test_no_seed_is_a_fresh_one():
    assert len({families.lattice(5, families.normal(), seed=None).digest for _ in range(3)}) == 3
    lower, upper = certify.log_z(WEATHER, seed=None)
    assert lower <= math.log(21) <= upper


def test_an_interval_for_each_row():
    model = certify.FactorGraph([2, 3], [((0, 1), [[0, 2, 3], [4, 5, 6]])])
    rows = certify.log_likelihood(model, [[1, 2], [0, None], [0, 0], [None, None], [1, 2]]).by_row
    for ends in rows.lower, rows.upper:
        assert np.exp(ends) == pytest.approx([6 / 20, 5 / 20, 0, 1, 6 / 20], abs=1e-12)
    assert rows.lower[0] < math.log(6 / 20) < rows.upper[0]


def test_the_mean_over_disorder():
    models = [certify.Ising([[0, J], [J, 0]]) for J in (0.5, -2)]
    first, second = certify.sweep(models, [1, 2]).mean().points
    assert (first.model, second.beta) == ("mean of 2", 2) and first.energy.width < 1e-5
    assert -(0.5 * math.tanh(0.5) + 2 * math.tanh(2)) / 2 in first.energy
    assert math.log(16 * math.cosh(1) * math.cosh(4)) / 2 in second.log_z


def test_errors_name_keywords_and_leave_quoted_text_alone():
    error = certify.InputError("'--order' is odd; give --first-row data, --first-index 1 or --no-header")
    assert str(error) == "'--order' is odd; give first_row=\"data\", first_index=1 or header=False"
    assert (
        str(certify.InputError("--pairs once, --counts and --order once"))
        == 'pairs="once", counts= and order= once'
    )
    assert set(CHOICES["convention"]) == set(CONVENTIONS)


def test_whatever_bounds_one_number_unpacks_and_tests_values():
    rows, flat = [["yes", "gale"]], certify.scaled(WEATHER, 0)
    fit, boxes = certify.log_likelihood(WEATHER, rows), certify.marginals(WEATHER, events=[RAIN])
    truths = [
        (fit, math.log(6 / 21)),
        (fit.per_row, math.log(6 / 21)),
        (certify.compare(WEATHER, flat, rows), math.log(36 / 21)),
        (boxes.events[0], 15 / 21),
        (boxes["rain", "yes"], 15 / 21),
    ]
    for result, truth in truths:
        lower, upper = result
        assert lower < truth < upper and truth in result and truth + 1e-9 not in result
        assert upper - lower <= result.width < 1e-9
    assert str(boxes.events[0]).startswith("[0.714285")
    assert "rain" in boxes and ("rain", "yes") in boxes and "snow" not in boxes and 2 not in boxes


def test_an_rbm_takes_the_array_that_it_was_fitted_to():
    from sklearn.neural_network import BernoulliRBM

    data = np.array([[0, 0, 1], [1, 1, 0], [1, 1, 1]])
    model = certify.from_sklearn(BernoulliRBM(2, random_state=0).fit(data))
    told = certify.log_likelihood(model, data, columns=["v0", "v1", "v2"])
    assert tuple(certify.log_likelihood(model, data)) == tuple(told)
    for wrong in data[:, :2], data[:, [0, 1, 2, 2]]:
        with pytest.raises(certify.InputError, match="columns for 5 variables"):
            certify.log_likelihood(model, wrong)


def test_a_state_may_follow_its_variable_as_an_index():
    result = certify.marginals(certify.Ising([[0]], [0.5]))
    assert tuple(result[0][1]) == tuple(result[0, 1]) and result[0][1].lower > 0.73
