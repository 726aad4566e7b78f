"""The tree of stages: targets are halved in space again and again, until a group fits in one table.

Compact halves matter. A stage's hard steps are those next to the variables that it holds.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from certify.check.core.limits import Limits
from certify.check.marginals.conditionals import MOST_WINDOW, Targets
from certify.check.marginals.paused import Coded
from certify.generate.log_z.truncation.orders import edge_strengths
from certify.generate.marginals.paused.surroundings import surround
from certify.generate.orders.front import search_from
from solvers.models import Model
from solvers.numerics.arrays import Floats, Integers, offsets_of
from solvers.numerics.compiled import kernel

_SMOOTHINGS = 30


class Grain(NamedTuple):
    """The most digits in a group of targets, and the most variables that are held around it."""

    group: int
    held: int


@dataclass(frozen=True, eq=False)
class Branch:
    """A stage, and all beneath it: the variables that it keeps, rising, for the sake of its targets."""

    held: Integers
    targets: Integers
    children: tuple["Branch", ...] = ()

    def stages(self, depth: int = 0) -> Iterator[tuple[int, "Branch"]]:
        """With their depths, each before its children."""
        yield depth, self
        for child in self.children:
            yield from child.stages(depth + 1)

    def path(self, rng: np.random.Generator) -> "Branch":
        """With one child at each stage, drawn at random."""
        return replace(self, children=(self.children[rng.integers(2)].path(rng),)) if self.children else self


class Grower:
    """Grows trees for one model, which is `coded.graph` in any form."""

    def __init__(self, coded: Coded, model: Model) -> None:
        self._coded, self._graph, self._strengths = coded, model.graph, edge_strengths(model)
        self._local = np.full(model.variable_count, -1)

    def grow(self, targets: Integers, grain: Grain, limits: Limits) -> tuple[Branch, Targets]:
        """A tree for these rising targets, and their windows. A last stage may leave a target out."""
        coded, variables = self._coded, self._coded.scopes[targets]
        firsts, stops = coded.first_digits[variables], coded.first_digits[variables + 1]
        spread = firsts[:, :, None] + np.arange((stops - firsts).max())
        digits = np.where(spread < stops[:, :, None], spread, -1).reshape(len(targets), -1)
        # A pair lives at its less used end, so that all pairs with one hub are still split in space.
        uses = np.append(np.bincount(variables[variables >= 0]), np.inf)[variables]
        homes = np.where(uses[:, 1] < uses[:, 0], firsts[:, 1], firsts[:, 0])
        lengths, windows = np.zeros(len(targets), np.int64), np.empty((len(targets), MOST_WINDOW), np.int64)

        def branch(rows: Integers) -> Branch:
            limits.require_time()
            needed = np.count_nonzero(np.unique(digits[rows]) >= 0)
            if needed <= grain.group or len(rows) == 1:
                around = surround(self._graph, self._strengths, digits[rows], grain.held, self._local)
                lengths[rows], windows[rows] = around.lengths.clip(min=0), around.windows
                return Branch(np.sort(around.held), np.sort(targets[rows[around.lengths >= 0]]))
            # Halving the number of groups, and not of targets, keeps the groups full.
            groups = -(-needed // grain.group)
            rows = rows[np.argsort(self._positions(homes[rows]), kind="stable")]
            cut = max(len(rows) * (groups // 2) // groups, 1)
            halves = branch(rows[:cut]), branch(rows[cut:])
            held = np.union1d(halves[0].held, halves[1].held)
            return Branch(held, np.concatenate([half.targets for half in halves]), halves)

        root, all_lengths = branch(np.arange(len(targets))), np.zeros(len(coded.scopes), np.int64)
        all_lengths[targets] = lengths
        listed = windows[np.arange(MOST_WINDOW) < lengths[:, None]]
        return root, coded.with_windows(offsets_of(all_lengths), listed)

    def _positions(self, homes: Integers) -> Floats:
        return positions_along(self._graph.offsets, self._graph.neighbours, homes, self._local)


@kernel
def positions_along(offsets: Integers, neighbours: Integers, homes: Integers, local: Integers) -> Floats:
    """A coordinate along the longest way across these variables. Their components lie one after another."""
    members, count, slots = np.empty(len(homes), np.int64), 0, 0
    for home in homes:
        if local[home] < 0:
            members[count], local[home] = home, count
            count, slots = count + 1, slots + offsets[home + 1] - offsets[home]
    starts, links = np.zeros(count + 1, np.int64), np.empty(slots, np.int64)
    for k in range(count):
        starts[k + 1] = starts[k]
        for other in neighbours[offsets[members[k]] : offsets[members[k] + 1]]:
            if local[other] >= 0:
                links[starts[k + 1]] = local[other]
                starts[k + 1] += 1
    distances, queue = np.full((3, count), -1), np.empty(count, np.int64)
    positions, smoothed = np.empty(count), np.empty(count)
    for seed in range(count):
        if distances[0, seed] < 0:
            size = search_from(starts, links, seed, distances[0], queue)
            for hop in 1, 2:
                search_from(starts, links, queue[size - 1], distances[hop], queue)
            for k in queue[:size]:
                positions[k] = distances[1, k] - distances[2, k] + 2.0 * count * seed
    # Averaging over neighbours straightens the cut, and breaks ties.
    for _ in range(_SMOOTHINGS):
        for k in range(count):
            total = positions[k]
            for slot in range(starts[k], starts[k + 1]):
                total += positions[links[slot]]
            smoothed[k] = total / (starts[k + 1] - starts[k] + 1)
        positions, smoothed = smoothed, positions
    answers = np.empty(len(homes))
    for k in range(len(homes)):
        answers[k] = positions[local[homes[k]]]
    for member in members[:count]:
        local[member] = -1
    return answers
