"""Proofs by the rule `paused` with tables forced small, and with random groups and windows."""

import numpy as np

from certify.check.core.limits import Limits
from certify.check.marginals.conditionals import MOST_DIGITS
from certify.check.marginals.odds import Odds
from certify.check.marginals.paused import Coded
from certify.generate.log_z.truncation.orders import decimation_for
from certify.generate.log_z.truncation.pace import LOWEST_PRICE, PassBudget
from certify.generate.log_z.truncation.passes import Style
from certify.generate.marginals.paused.descents import Guides, TakenTree, descend, found_by
from certify.generate.marginals.paused.pacing import TreeCosts, TreePace
from certify.generate.marginals.paused.trees import Grain, Grower

LIMITS = Limits(threads=1, memory=2**27)


def found_with(problem, grain, style, price, rng, limits=LIMITS):
    coded = Coded.of(problem, limits)
    graph, odds, taken = coded.graph, Odds.unknown(problem), TakenTree()
    targets = np.flatnonzero(coded.digit_counts() <= MOST_DIGITS)
    root, windows = Grower(coded, graph).grow(targets, grain, limits)
    samples = rng.integers(-128, 128, (graph.variable_count, 8), dtype=np.int8)
    guides = Guides(graph, samples, decimation_for(graph, 6e-3, 0.5, limits, rng), style, windows)
    pace = TreePace(root, TreeCosts(), PassBudget(floor=price), limits.threads > 1)
    descend(root, guides, pace, odds, taken, limits)
    return found_by([taken], guides, odds, problem)


def paused(problem, rng, full):
    grain = Grain(int(rng.integers(1, 5)), int(rng.integers(1, 6)))
    style = Style(16 if full else int(rng.integers(1, 4)), not full and bool(rng.integers(2)))
    return found_with(problem, grain, style, LOWEST_PRICE if full else 10 ** rng.uniform(-9, -4), rng).proofs[
        0
    ]
