"""An entry outside its range, or a repeated index, is refused."""

import numpy as np
import pytest

import certify
from certify.check.convergence import statement as convergence
from certify.check.core.certificate import Certificate
from certify.check.core.limits import Limits
from certify.check.core.witness import Witness
from solvers import FactorGraph
from tests.check.soundness.hypotheses.witnesses import (
    BETHE,
    CONCAVE,
    CUT,
    FERROMAGNET,
    assert_array_refused,
    entry,
    node,
)

RANGES = [
    ("quadratic", "quadratic", "points", 1e-110, None),
    ("innovations", "innovations", "quartics", -8, 8),
    ("innovations", "innovations", "means", -1, 1),
    ("innovations", "innovations", "gains", 0, 1),
    ("innovations", "innovations", "spreads", 2.0**-20, 4),
    ("innovations", "innovations", "shift", 0, 1e6),
    ("mixture", "mixture", "spacing", 0.25, 2),
    ("cells", "cells", "points", 1e-110, None),
    ("cells", "cells", "directions", -1e30, 1e30),
    ("cells", "cells", "core", -1e30, 1e30),
    ("cells", "cells", "slopes", -1.1e60, 1.1e60),
    ("search", "tail", "reward", 2.0**-10, 2.0**20),
    ("soften", "soften", "depths", 0, 2.0**20),
    ("pool", "pool", "log_counts", -1e3, 1e3),
    ("mean-field-tables", "mean-field", "weights", 0, 1),
    (CONCAVE, "concave", "scales", 1e-30, 1),
    (CONCAVE, "envelope", "fields", 1e-4, None),
    (CUT, "cut", "levels", -1, 1),
    (FERROMAGNET, "ferromagnet", "below", 0, None),
    (FERROMAGNET, "ferromagnet", "above", 1e-100, None),
    (BETHE, "fixed-point", "below", 0, None),
    ("convergence", "walk-sums", "weights", 0, 1),
    ("convergence", "walk-sums", "scale_weights", 0, 1),
    ("convergence", "claim", "tolerance", 1e-300, 1e100),
    ("convergence", "claim", "scale", 0, None),
    ("marginals", "claim", "lower", 0, 1),
    ("marginals", "claim", "events", 0, 1),
    ("boundary", "boundary", "forward", 1e-15, 0.1),
    ("boundary", "boundary", "gauges", -100, 100),
    ("sphere", "sphere", "depth", 0, 300),
    ("triangles", "triangles", "multipliers", 0, 1e50),
    ("planar", "planar", "shifts", 2.0**-95, 1),
    ("marginals-callen", "callen", "shifts", 0, 1),
    ("marginals-quadratic", "quadratic", "points", 1e-110, None),
    ("marginals-soften", "soften", "distance", 0, 1),
    ("moments-energy", "tilts", "distances", 0, None),
    ("most-probable-levels", "levels", "step", 1e-100, None),
    ("sampled-log-z", "claim", "risk", 0, 1),
    ("sampled-log-z", "sampled", "cuts", -1e6, 0),
    ("sampled-log-z", "sampled", "knots", 0, 1),
]


@pytest.mark.parametrize(("name", "kind", "array", "low", "high"), RANGES)
def test_a_real_just_outside_its_range(name, kind, array, low, high):
    for value in [np.nextafter(low, -np.inf), *([] if high is None else [np.nextafter(high, np.inf)])]:
        assert_array_refused(name, kind, array, entry(value), f"'{array}' has an entry outside")


@pytest.mark.parametrize(
    ("name", "kind", "array"),
    [
        *(
            (name, name, "order")
            for name in ("quadratic", "innovations", "cells", "mini-bucket", "truncation")
        ),
        ("layer", "layer", "layer"),
        ("mixture", "mixture", "products"),
        ("mixture", "mixture", "refined"),
        ("core", "sum-out", "order"),
        ("core", "contraction", "sliced"),
        ("core", "contraction", "pairs"),
        ("marginals", "elimination", "order"),
        (CONCAVE, "concave", "places"),
        ("barren", "barren", "factors"),
        ("lumping", "lumping", "order"),
        ("planar", "planar", "rotation"),
        ("signed", "signed", "gates"),
        ("signed", "signed", "order"),
        ("marginals-mixture", "mixture", "averaged"),
        ("marginals-quadratic", "quadratic", "order"),
    ],
)
def test_a_repeated_index(name, kind, array):
    assert_array_refused(
        name, kind, array, lambda old: np.append(old[0], old[: max(len(old) - 1, 1)]), "repeats"
    )


# For each rule, a stored certificate that uses it, and its arrays of integers.
INTEGERS = [
    ("atoms", "atoms", "labels"),
    ("cells", "cells", "order axes parents"),
    ("convergence", "walk-sums", "levels depth"),
    ("core", "components", "parts"),
    ("core", "contraction", "pairs sliced slices"),
    ("core", "sum-out", "order"),
    ("innovations", "innovations", "order nodes"),
    ("layer", "layer", "layer"),
    ("marginals", "claim", "pairs assignments assignment_offsets"),
    ("marginals", "components", "parts"),
    ("marginals", "contraction", "budget"),
    ("marginals", "elimination", "order"),
    ("marginals", "ratio", "target"),
    ("marginals", "state", "states"),
    ("marginals", "weitz", "levels"),
    ("marginals", "window", "variables"),
    ("mini-bucket", "mini-bucket", "order counts homes shift_size weights"),
    ("mixture", "mixture", "products refined"),
    ("quadratic", "quadratic", "order"),
    ("search", "branch", "variables"),
    ("truncation", "truncation", "order samples cells tables upper"),
    ("trw-spins", "trw", "arcs weights shares"),
    (CONCAVE, "concave", "places"),
    (CUT, "cut", "sweeps"),
    (CUT, "box", "sweeps"),
    (FERROMAGNET, "claim", "sweeps"),
    ("barren", "barren", "factors"),
    ("barren", "merge", "into"),
    ("boundary", "boundary", "grid"),
    ("counting", "counting", "lemmas hints choices"),
    ("lumping", "lumping", "order masses cells tables upper"),
    ("planar", "planar", "rotation merges bits"),
    ("regions", "regions", "means"),
    ("signed", "signed", "gates terms order bits"),
    ("triangles", "triangles", "corners"),
    ("marginals-callen", "callen", "rounds"),
    ("marginals-lumping", "lumping", "depths strips summed targets"),
    ("marginals-mixture", "mixture", "averaged"),
    ("marginals-quadratic", "quadratic", "order"),
    ("moments-terms", "claim", "quantity arities"),
    ("most-probable-cooled", "claim", "state"),
    ("most-probable-cooled", "cooled", "exponent"),
    ("sampled-log-z", "sampled", "draws chains sweeps"),
    ("sampled-marginals", "sampled", "main states"),
]


@pytest.mark.parametrize(
    ("name", "kind", "array"),
    [(name, kind, array) for name, kind, arrays in INTEGERS for array in arrays.split()],
)
def test_an_integer_outside_its_range(name, kind, array):
    for value in -(2**62), 2**62:
        assert_array_refused(name, kind, array, entry(value), f"'{array}' has an entry outside")


def test_a_negative_scale_is_refused_before_it_is_used():
    """This model's zeros leave no state, so the scale would be refused for another reason."""
    model, claim = FactorGraph([2], [((0,), [0, 0])]), Witness(merge=1, proven=0, tolerance=1.0, scale=-1.0)
    with pytest.raises(certify.Rejected, match="'scale' has an entry outside"):
        certify.verify(model, Certificate("convergence", model.digest, claim, node("walk-sums")))
    with pytest.raises(certify.Rejected, match="'scale' has an entry outside"):
        convergence.conclude(model, claim, (), None, Limits())
