"""An array that is in range but violates its rule's hypothesis is refused."""

import numpy as np
import pytest

import certify
from certify.derived.bp import uniform
from tests.check.soundness.hypotheses.witnesses import BETHE, CUT, FERROMAGNET, assert_array_refused, entry

VIOLATIONS = [
    ("atoms", "atoms", "labels", lambda old: old + 1, "an atom is empty"),
    ("layer", "layer", "layer", lambda old: old[1:], "outside the layer are coupled"),
    ("innovations", "innovations", "quartics", entry(-1e-9, 3), "leading coefficient is negative"),
    ("cells", "cells", "core", entry(7.0, 1), "not symmetric"),
    ("cells", "cells", "parents", entry(1), "halved before it exists"),
    ("mixture", "mixture", "directions", lambda old: old[:, :0], "no directions"),
    ("mixture", "mixture", "directions", lambda old: old * 1e7, "too many points"),
    (
        "mini-bucket",
        "mini-bucket",
        "weights",
        lambda old: old * np.append(-1, old[1:] * 0 + 1),
        "neither side",
    ),
    ("search", "restrict", "kept", np.zeros_like, "no state left"),
    ("search", "branch", "variables", lambda old: np.append(old, -1), "nodes left over"),
    ("search", "branch", "variables", lambda old: old[:-1], "unfinished"),
    ("search", "branch", "firsts", np.zeros_like, "a case has no state"),
    ("search", "branch", "firsts", np.ones_like, "a case has no state"),
    ("truncation", "truncation", "samples", lambda old: old[:, :7], "rows of the wrong length"),
    ("truncation", "truncation", "upper", lambda old: old[:0], "truncation: "),
    ("trw-spins", "trw", "weights", lambda old: old - 1, "do not add up to one"),
    ("trw-spins", "trw", "layers", lambda old: old[::-1], "does not rise"),
    ("core", "contraction", "pairs", lambda old: old[::-1], "contraction: .*before"),
    ("mean-field-tables", "mean-field", "weights", np.zeros_like, "no state of positive weight"),
    (CUT, "cut", "levels", lambda old: old / 2, "cut: .*span"),
    (FERROMAGNET, "ferromagnet", "below", lambda old: old + 1e-3, "no post-fixpoint"),
    (CUT, "cut", "offsets", entry(1, 1), "needs 2 to 128 levels"),
    ("mini-bucket", "mini-bucket", "homes", entry(99), "does not exist"),
    ("cells", "cells", "axes", lambda old: np.zeros(2**22, np.int8), "too many tiles"),
    (FERROMAGNET, "ferromagnet", "above", lambda old: old * 0.999, "ferromagnet: "),
    (FERROMAGNET, "claim", "flips", lambda old: np.append(1 - old[0], old[1:]), "ferromagnet"),
    (BETHE, "fixed-point", "below", lambda old: old + 1e-3, "no post-fixpoint"),
    (BETHE, "fixed-point", "above", lambda old: old * 0.999, "no strict pre-fixpoint"),
    (BETHE, "fixed-point", "flips", lambda old: np.append(1 - old[0], old[1:]), "ferromagnets only"),
    ("convergence", "claim", "scale", lambda old: old * 2, "scale claimed is not proved"),
    ("marginals", "state", "states", lambda old: old * 0 + 2, "state: "),
    ("marginals", "window", "variables", np.zeros_like, "window: .*(twice|repeat)"),
    ("marginals", "contraction", "targets", np.zeros_like, "contraction: .*target"),
    ("marginals", "claim", "pairs", np.zeros_like, "one variable twice"),
    ("marginals", "claim", "lower", np.ones_like, "marginals claimed are not proved"),
    ("marginals", "claim", "events", entry(1.0), "claim is not proved"),
    ("marginals", "claim", "assignments", entry(99), "variable that the model lacks"),
    ("marginals", "claim", "assignments", entry(99, 1), "state that its variable lacks"),
    ("marginals", "claim", "assignments", np.zeros_like, "a variable twice"),
    ("marginals", "claim", "assignment_offsets", entry(0, 1), "names no variable"),
    ("barren", "merge", "into", lambda old: np.roll(np.arange(len(old)), 1), "joins one that is gone"),
    ("counting", "counting", "choices", lambda old: np.append(old, 0), "is not allowed"),
    ("marginals-counting", "counting", "choices", lambda old: old[:1], "not finished"),
    ("regions", "regions", "means", lambda old: old[:0], "no region"),
    ("planar", "planar", "rotation", lambda old: old[::-1], "vertices in order"),
    ("planar", "planar", "merges", lambda old: np.roll(old, 1), "does not end with one region"),
    ("planar", "planar", "merges", entry(0, -1), "does not end with one region"),
    ("planar", "planar", "merges", lambda old: np.minimum(old, 0), "repeats a vertex"),
    ("marginals-planar", "planar", "targets", np.zeros_like, "not an edge"),
    ("marginals-planar", "planar", "targets", np.ones_like, "not an edge"),
    ("marginals-quadratic", "quadratic", "points", lambda old: old[:1], "too few points"),
    ("sampled-log-z", "claim", "risk", entry(1.0), "not between 0 and 1"),
    ("sampled-log-z", "claim", "risk", entry(1e-320), "not between 0 and 1"),
]


@pytest.mark.parametrize(("name", "kind", "array", "change", "reason"), VIOLATIONS)
def test_an_array_that_violates_a_hypothesis(name, kind, array, change, reason):
    assert_array_refused(name, kind, array, change, reason)


@pytest.mark.parametrize(("below", "above"), [(9.0, 9.0), (-1.0, 9.0), (0.0, 0.1), (0.0, -0.1)])
def test_a_bracket_that_misses_the_uniform_fixed_point(below, above):
    with pytest.raises(certify.Rejected, match="bracket"):
        uniform.conclude(4, 1.0, below, above)
