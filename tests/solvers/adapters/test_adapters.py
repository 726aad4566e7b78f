import itertools
import sys
from fractions import Fraction

import dimod
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from flint import arb
from scipy import sparse
from sklearn.neural_network import BernoulliRBM

import certify
import solvers
from solvers import InputError
from tests.support import assert_holds, log_sum_exp

NAMES = ["Cy", "Ada", "Bo"]
W = np.array([[0.25, 0.3, -1.1], [0.3, 0.0, 0.7], [-1.1, 0.7, -0.4]])
CODINGS = {"ising": (-1, 1), "energy": (-1, -1), "binary": (0, 1), "qubo": (0, -1)}


def exact(model):
    result = certify.log_z(model, methods="exact")
    assert result.width < 1e-11
    return result


def truth(convention, beta, first=None):
    low, sign = CODINGS[convention]
    states = (x for x in itertools.product([low, 1], repeat=3) if first in (None, x[0]))
    pairs = list(itertools.combinations_with_replacement(range(3), 2))
    energies = (sum(arb(W[i, j]) * x[i] * (x[j] if i < j else 1) for i, j in pairs) for x in states)
    return log_sum_exp(sign * arb(beta) * energy for energy in energies)


def frame():
    return pd.DataFrame(W, NAMES, NAMES)


SOURCES = {
    "graph": lambda **options: solvers.from_networkx(nx.from_pandas_adjacency(frame()), **options),
    "sparse": lambda **options: solvers.from_scipy(sparse.csc_array(W), names=NAMES, **options),
    "old sparse": lambda **options: solvers.from_scipy(sparse.lil_matrix(W), names=NAMES, **options),
    "dense": lambda **options: solvers.from_scipy(W, names=NAMES, **options),
    "shuffled frame": lambda **options: solvers.from_pandas(frame().iloc[[2, 0, 1]], **options),
    "edge frame": lambda **options: solvers.from_pandas(
        nx.to_pandas_edgelist(nx.from_pandas_adjacency(frame())), **options
    ),
}


@pytest.mark.parametrize("convention", CODINGS)
@pytest.mark.parametrize("source", SOURCES)
def test_weights_keep_sign_coding_and_names(source, convention):
    model = SOURCES[source](convention=convention, beta=0.7, pairs="once")
    assert_holds(exact(model), truth(convention, 0.7))
    low = CODINGS[convention][0]
    assert_holds(exact(model.given({"Cy": str(low)})), truth(convention, 0.7, low))


@pytest.mark.parametrize("source", SOURCES)
def test_the_convention_is_never_guessed(source):
    with pytest.raises(InputError, match="convention"):
        SOURCES[source]()


def test_fields_follow_their_nodes_when_numbers_are_sorted():
    graph = nx.Graph([(2, 0), (0, 1)])
    nx.set_node_attributes(graph, {2: 0.5, 1: -1.0}, "h")
    for fields in "h", {2: 0.5, 1: -1.0}, [0.5, 0, -1], pd.Series({1: -1.0, 2: 0.5}):
        model = solvers.from_networkx(graph, convention="ising", weight=1, fields=fields, order="listed")
        assert model.h.tolist() == [0, -1, 0.5] and model.description.variable_names == ("0", "1", "2")


def test_rounding_goes_into_the_slack():
    graph = nx.Graph([(0, 1, {"weight": Fraction(10**6, 3)})])
    model = solvers.from_networkx(graph, convention="ising")
    assert 0 < abs(Fraction(model.J[0]) - Fraction(10**6, 3)) <= model.slack
    stored = sparse.coo_array(([1e16, 1.0, 1e16, 1.0], ([0, 0, 1, 1], [1, 1, 0, 0])))
    assert solvers.from_scipy(stored, convention="ising").slack >= 1
    bqm = dimod.BQM({"a": Fraction(10**6, 3)}, {}, 0, "SPIN", dtype=object)
    assert solvers.from_dimod(bqm).slack >= model.slack / 2


@pytest.mark.parametrize(
    ("adapter", "source", "options", "message"),
    [
        ("networkx", nx.path_graph(2), {}, "no attribute 'weight'"),
        ("networkx", nx.path_graph(2), {"weight": 1, "fields": "h"}, "no node has"),
        ("networkx", nx.path_graph(2), {"weight": 1, "fields": {"x": 1}}, "'x', which is not a variable"),
        ("networkx", nx.DiGraph([(0, 1), (1, 0)]), {"weight": 1}, "listed twice"),
        ("networkx", nx.Graph([(1, "1")]), {"weight": 1}, "used 2 times"),
        ("networkx", nx.Graph([(0, 1, {"weight": "heavy"})]), {}, "real numbers"),
        ("networkx", nx.path_graph(2), {"weight": 1, "fields": [1, [2]]}, "real numbers"),
        ("networkx", W, {}, "expected a networkx graph"),
        ("scipy", sparse.csr_array(np.triu(W)), {}, "not symmetric"),
        ("scipy", sparse.csr_array(W * np.nan), {}, "finite"),
        ("scipy", sparse.csr_array(W[:2]), {}, "square"),
        ("pandas", frame().reset_index(), {}, "index_col=0"),
        ("pandas", frame().replace(0.7, np.nan), {}, "finite"),
        ("pandas", pd.DataFrame({"i": [0], "j": [None], "w": [1]}), {}, "missing cell"),
    ],
)
def test_refusals(adapter, source, options, message):
    with pytest.raises(InputError, match=message):
        getattr(solvers, f"from_{adapter}")(source, convention="ising", **options)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, object])
@pytest.mark.parametrize("vartype", ["SPIN", "BINARY"])
def test_dimod_agrees_with_its_own_energies(vartype, dtype):
    couplings = {("b", (0, 1)): 1.5, ((0, 1), 7): -0.75, (7, "b"): 0.125}
    bqm = dimod.BQM({7: 0.5, "b": -2.0, "alone": 1.0}, couplings, 3.25, vartype, dtype=dtype)
    samples, model = list(dimod.ExactSolver().sample(bqm).data()), solvers.from_dimod(bqm, beta=0.5)
    assert_holds(exact(model), log_sum_exp(arb(-0.5 * float(s.energy)) for s in samples))
    chosen = (arb(-0.5 * float(s.energy)) for s in samples if s.sample[7] == s.sample[0, 1] == 1)
    assert_holds(exact(model.given({"7": "1", (0, 1): "1"})), log_sum_exp(chosen))


def test_dimod_offset_and_empty_model():
    assert exact(solvers.from_dimod(dimod.BQM({"s": 1}, {}, 5, "SPIN"))).lower == pytest.approx(-3.873072)
    assert -2 in exact(solvers.from_dimod(dimod.BQM({}, {}, 2, "BINARY")))


def test_sklearn_agrees_with_its_own_free_energy():
    data = pd.DataFrame(np.random.default_rng(0).integers(2, size=(40, 3)), columns=["a", "h0", "c"])
    machine = BernoulliRBM(2, learning_rate=1.0, random_state=0).fit(data)
    model = solvers.from_sklearn(machine)
    assert model.description.variable_names == ("a", "h0", "c", "h_0", "h_1")
    clamped = exact(model.given({"a": "1", "h0": "0", "c": "1"}))
    assert clamped.lower == pytest.approx(-machine._free_energy(np.array([[1.0, 0, 1]]))[0], abs=1e-10)
    with pytest.raises(InputError, match="not been fitted"):
        solvers.from_sklearn(BernoulliRBM())


@pytest.mark.parametrize(
    ("library", "source"),
    [
        ("networkx", nx.DiGraph()),
        ("pandas", frame()),
        ("scipy", sparse.csr_array(W)),
        ("dimod", dimod.BQM("SPIN")),
        ("sklearn", BernoulliRBM()),
    ],
)
def test_a_foreign_object_is_pointed_to_its_adapter(library, source):
    with pytest.raises(InputError, match=f"certify.from_{library}$"):
        certify.log_z(source)


def test_a_missing_library_gets_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "dimod", None)
    with pytest.raises(InputError, match=r'pip install "\.\[dimod\]"'):
        solvers.from_dimod(None)
