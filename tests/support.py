"""Exact answers, and other help that many tests share."""

import itertools
import math
from pathlib import Path

import numpy as np
import pytest
from flint import arb, ctx

import certify
from certify.check.core.certificate import Certificate
from certify.check.core.interval import Interval
from certify.check.core.witness import Proof, Witness
from solvers.models import to_factor_graph

ctx.prec = 2400  # Enough to add floats of any two exponents exactly.
CORPUS = Path(__file__).parents[2] / "shared" / "corpus"
needs_corpus = pytest.mark.skipif(not CORPUS.is_dir(), reason="the public corpus is not beside the project")


def exact_sums(models):
    """For each model, the interval and the proof that `exact` gives, as a node's `conclude` takes them."""
    runs = (certify.log_z(model, methods="exact", size=0, threads=1) for model in models)
    return [(Interval(run.lower, run.upper), run.certificate.proof) for run in runs]


def state_log_weights(model):
    """Yield each state of positive weight with its stored log weight, as an exact Arb number."""
    graph = to_factor_graph(model)
    tables = [(graph.scope(f).tolist(), graph.log_table(f)) for f in range(graph.factor_count)]
    for state in itertools.product(*map(range, graph.cardinalities)):
        terms = [float(table[tuple(state[v] for v in scope)]) for scope, table in tables]
        if -math.inf not in terms:
            yield state, sum(terms, arb(graph.offset))


def log_sum_exp(log_weights):
    log_weights = list(log_weights)
    if not log_weights:
        return -math.inf
    peak = max(log_weights)
    with ctx.workprec(200):
        rest = sum((value - peak).exp() for value in log_weights).log()
    return peak + rest


def true_log_z(model):
    """log Z of the stored model by enumeration: an Arb ball, or −inf."""
    return log_sum_exp(value for _, value in state_log_weights(model))


def assert_holds(interval, truth):
    """With no tolerance: the interval must hold the whole of the ball."""
    if isinstance(truth, float) and truth == -math.inf:
        assert interval.lower == -math.inf
    else:
        assert arb(float(interval.lower)) <= truth <= arb(float(interval.upper)), (interval, truth.str(20))


def _mutated_array(array, rng):
    flat = array.astype(np.float64 if array.dtype.kind == "f" else np.int64).ravel()
    how = rng.integers(6) if flat.size else -1
    place = rng.integers(max(flat.size, 1))
    if how == 0:
        return flat[:-1]
    if how == 1:
        flat = rng.permutation(flat)
    elif how == 2:
        flat[place] = flat[rng.integers(flat.size)]
    elif how == 3 and array.dtype.kind == "f":
        flat *= rng.choice([-1, 0, 0.5, 0.999, 1.001, 3])
    elif how >= 3 and array.dtype.kind == "f":
        flat[place] = rng.choice([0, 1, -1, 1e-300, 1e100, -1e100, np.inf, -np.inf, np.nan, rng.normal()])
    elif how >= 3:
        flat[place] = rng.choice([0, 1, -1, flat[place] + 1, flat[place] - 1, 2**31, 2**62])
    return flat.reshape(array.shape)


def mutated_proof(proof, rng):
    """The proof with one array of one node changed, or with a node's children reordered or dropped."""
    children, arrays = list(proof.children), dict(proof.witness.arrays)
    if children and rng.random() < (0.7 if arrays else 0.95):
        place = rng.integers(len(children))
        children[place] = mutated_proof(children[place], rng)
    elif arrays and rng.random() < 0.95:
        name = rng.choice(list(arrays))
        arrays[name] = _mutated_array(arrays[name], rng)
    else:
        children = children[::-1] if rng.random() < 0.5 else children[1:]
    return Proof(proof.kind, Witness(**arrays), tuple(children))


def reloaded(certificate):
    return Certificate.from_bytes(certificate.to_bytes())
