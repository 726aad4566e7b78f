import math

import numpy as np
import pandas as pd
import pytest
from flint import arb

import certify
import solvers
from certify.api.likelihood import fit
from solvers import FactorGraph, InputError, families
from tests.support import assert_holds, log_sum_exp, state_log_weights

SPINS = families.sherrington_kirkpatrick(3, h=families.normal()).described(variable_names=("a", "b", "c"))
NAMED = FactorGraph([2, 3], [((0, 1), [1, 2, 3, 4, 5, 6])]).described(
    variable_names=("rain", "lawn"), state_names=(("yes", "no"), ("None", "a little", "soaked through"))
)


def tables(seed):
    rng, sizes = np.random.default_rng(seed), np.array([2, 3, 1, 4, 2, 3])
    scopes = [[3, 0, 1], [], [1, 2], [4], [4, 3], [1, 0]]
    return FactorGraph(sizes, [(s, 5 * rng.normal(size=sizes[s])) for s in scopes], log=True, offset=7.0)


def truth(model, rows):
    weights = list(state_log_weights(model))
    whole, (distinct, counts) = (
        log_sum_exp(w for _, w in weights),
        np.unique(rows, axis=0, return_counts=True),
    )
    return sum(
        count
        * (
            log_sum_exp(w for s, w in weights if all(c in (-1, x) for c, x in zip(row, s, strict=True)))
            - whole
        )
        for row, count in zip(distinct.tolist(), counts.tolist(), strict=True)
    )


def sample(model, share, count=60):
    rng = np.random.default_rng(1)
    rows = rng.integers(model.cardinalities, size=(count, model.variable_count))
    return np.where(rng.random(rows.shape) < share, -1, rows)


def with_gaps(rows):
    return np.where(np.asarray(rows) < 0, np.nan, rows)


MODELS = {
    "dense": families.sherrington_kirkpatrick(7, 3.0, h=families.normal()),
    "no couplings": families.lattice(3, J=0.0, h=0.3),
    "rbm": families.rbm([[1, -2], [0.5, 3], [-1, 0.1]], 0.2, -0.4),
    "tables": tables(0),
}


@pytest.mark.parametrize("share", [0, 0.3, 0.9])
@pytest.mark.parametrize("name", MODELS)
def test_holds_the_truth_tightly(name, share):
    rows = sample(MODELS[name], share)
    result = certify.log_likelihood(MODELS[name], with_gaps(rows), methods="exact")
    assert_holds(result, exact := truth(MODELS[name], rows))
    assert_holds(result.per_row, exact / len(rows))
    assert result.width < 1e-8 and result.incomplete_rows == (rows < 0).any(axis=1).sum()


def test_a_sparse_chain():
    model, rows = families.lattice(60, J=0.7), np.ones((2, 60))
    rows[1, 10:20] = np.nan
    agree = arb(0.7).exp() / (2 * arb(0.7).cosh())
    exact = (agree**107 / 4 * (1 + arb(0.7).tanh() ** 11) / 2).log()
    assert_holds(result := certify.log_likelihood(model, rows, methods="exact"), exact)
    assert result.width < 1e-9


@pytest.mark.parametrize("name", ["dense", "tables"])
def test_small_batches_and_hard_rows(name, monkeypatch):
    for limit, value in ("_CELLS_A_STACK", 500), ("_ENTRIES_A_BATCH", 30), ("_ENTRIES_A_ROW", 20):
        monkeypatch.setattr(fit, limit, value)
    model, rows = MODELS[name], sample(MODELS[name], 0.5, 30)
    tight = certify.log_likelihood(model, with_gaps(rows), methods="exact", time=100)
    loose = certify.log_likelihood(model, with_gaps(rows), time=1e-6)
    for result in tight, loose:
        assert_holds(result, truth(model, rows))
    assert tight.width < 1e-8 and "not summed exactly" in loose.notes[-1]


def test_the_slack_is_paid_for_every_row():
    rows = sample(SPINS, 0.3)
    result = certify.log_likelihood(SPINS.with_slack(1e-3), with_gaps(rows), methods="exact")
    assert result.width >= 4e-3 * len(rows)


def test_zeros():
    equal, free = (FactorGraph([2, 2, 2], [((0, 1), t), ((1, 2), t)]) for t in ([1, 0, 0, 1], [1, 1, 1, 1]))
    assert_holds(certify.log_likelihood(equal, [[1, None, 1]]), -arb(2).log())
    for row in [0, 1, 1], [0, None, 1]:
        assert certify.log_likelihood(equal, [row, [0, 0, 0]]).upper == -math.inf
        assert certify.compare(free, equal, [row]).verdict == "better"
        assert certify.compare(equal, equal, [row]).verdict == "undecided"
    with pytest.raises(InputError, match="positive weight"):
        certify.log_likelihood(FactorGraph([2], [((0,), [0, 0])]), [[0]])


@pytest.mark.parametrize(
    "text",
    [
        "a,b,c\n1,0,\n0,0,1\n",
        "c;a;b\nNA;1,0;-1\n1;-1;-1\n",
        "1 0 ?\n0 0 1\n",
        "Wave 1,,,\n\n,a,b,c\n0,1.0,0,\n1,0,0,1\n",
        '"a" "b" "c"\n"1" TRUE FALSE NA\n"2" FALSE FALSE TRUE\n',
        "id,a,b,age,c\r\nAda Lovelace,1,0,36,\r\nBo,0,0,7,1\r\n",
    ],
)
def test_layouts_of_one_data_set(tmp_path, text):
    (tmp_path / "data.csv").write_bytes(text.encode())
    result = certify.log_likelihood(SPINS, tmp_path / "data.csv", methods="exact")
    assert_holds(result, truth(SPINS, [[1, 0, -1], [0, 0, 1]]))


def test_named_states_from_files_frames_and_indices(tmp_path):
    (tmp_path / "data.csv").write_text("lawn,rain\nNone,no\nsoaked through,\na little,YES\n")
    frame = pd.DataFrame({"lawn": ["None", "soaked through", "a little"], "rain": ["no", None, "yes"]})
    numbers = np.ma.masked_equal([[1, 0], [9, 2], [0, 1]], 9)
    for data, indices in (tmp_path / "data.csv", False), (frame.convert_dtypes(), False), (numbers, True):
        assert_holds(certify.log_likelihood(NAMED, data, indices=indices), (arb(4 * 9 * 2) / 21**3).log())


def test_hidden_units_are_summed_over():
    model, rows = MODELS["rbm"], [[1, 0, 1, -1, -1], [0, 0, 1, -1, -1]]
    result = certify.log_likelihood(model, [[5, 1, 0, 1], [6, 0, 0, 1]], columns=[None, 0, 1, 2])
    assert_holds(result, truth(model, rows))
    assert "summed over '3', '4'" in str(result)


@pytest.mark.parametrize(
    ("model", "text", "message"),
    [
        (SPINS, "a,b,c\n1,2,1\n", "line 2: '2' is not a state of the variable 'b'"),
        (SPINS, "a,b,c\n1,0.5,1\n", "not a state"),
        (SPINS, "a,b,c\n1,0,-1\n", "both -1 and 0"),
        (SPINS, "a,b,d\n1,0,1\n", "'d' are not variables"),
        (SPINS, "x,y,z\n1,0,1\n", "are not variables"),
        (SPINS, "a,b,b\n1,0,1\n", "2 columns are for"),
        (SPINS, "1,0\n", "2 columns for 3"),
        (SPINS, "1,0,1\n1,0\n0,0,0\n", "line 2 has 2 cells"),
        (SPINS, "1,oops,1\n1,0,1\n", "line 1: 'oops'"),
        (SPINS, "a,b,c\n", "no data"),
        (SPINS, "\n", "empty"),
        (NAMED, "rain,lawn\n1,0\n", "indices=True"),
        (FactorGraph([3, 3, 3]), "1,2,2\n", "numbered from 1"),
        (FactorGraph([2, 2]), "0,1\n1,1\n", "header=False"),
    ],
)
def test_doubtful_data_is_refused(tmp_path, model, text, message):
    (tmp_path / "data.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        certify.log_likelihood(model, tmp_path / "data.csv")


def test_comparison():
    near, far, rows = families.lattice(4, J=1.0), families.lattice(4, J=-1.0), [[1, 1, -1, 1], [0, 0, 0, 0]]
    result = certify.compare(near, far, with_gaps(rows))
    assert result.verdict == "better"
    assert_holds(result, truth(near, rows) - truth(far, rows))
    assert certify.compare(far, near, with_gaps(rows)).verdict == "worse"
    assert certify.compare(near, solvers.to_factor_graph(near), with_gaps(rows)).verdict == "undecided"


def test_a_comparison_needs_both_models_to_read_the_same_data():
    with pytest.raises(InputError, match="'a' to one model and 'c' to the other"):
        certify.compare(SPINS, SPINS.described(variable_names=("c", "b", "a")), [[1, 0, 0]])
    fewer = families.lattice(2).described(variable_names=("a", "b"))
    with pytest.raises(InputError, match="column 3"):
        certify.compare(SPINS, fewer, pd.DataFrame({"a": [1], "b": [0], "c": [1]}))


def test_rows_with_many_missing_pixels_are_summed_over_the_hidden_layer():
    rng = np.random.default_rng(0)
    weights, rows = rng.normal(0, 0.5, (60, 16)), rng.integers(0, 2, (6, 60)).astype(float)
    rows[rng.random(rows.shape) < 0.6] = np.nan
    model = certify.families.rbm(weights)
    found = certify.log_likelihood(
        model, rows, columns=range(60), methods=["mean-field"], width=1e9, time=600
    )
    each = [certify.log_z(model.given({v: int(x) for v, x in enumerate(row) if x == x})) for row in rows]
    truth = sum(row.lower for row in each) - len(rows) * certify.log_z(model).lower
    assert truth in found and found.width == pytest.approx(len(rows) * found.log_z.width)
