"""Strips across an order, and in each a tree that halves its targets in space until one is left.

All the stages of one depth are laid out at once. A *key* is a stage's number within its depth, times the
number of variables, plus a variable's place in the order.
"""

from typing import NamedTuple

import numpy as np

from certify.check.core.limits import Limits
from certify.check.marginals.lumping.strips import MOST_READING, held_by
from certify.check.marginals.problem import Problem
from certify.generate.marginals.paused.trees import positions_along
from certify.generate.orders.front import search_from
from solvers.models.base import Graph
from solvers.numerics.arrays import Flags, Integers, frozen, group_by, offsets_of, owners_of, positions_of

# A strip's targets take this many times the places from a variable to its last neighbour. Thin strips
# hold the same variables many times over, and thick ones have deep trees.
_THICKNESS = 3.0
# Each strip costs some calls from Python, and the room for its bags.
_THINNEST, _MOST_STRIPS = 64, 128


class StripLayout(NamedTuple):
    """All but the last are arrays of the witness. `served` counts the targets at or beneath each stage."""

    strips: Integers
    stage_offsets: Integers
    depths: Integers
    summed_offsets: Integers
    summed: Integers
    targets: Integers
    surrounded: Flags
    served: Integers

    def only(self, strips: Flags) -> "StripLayout":
        """The other strips lose their trees."""
        stages = positions_of(self.stage_offsets, np.flatnonzero(strips))
        return StripLayout(
            *(self.strips, offsets_of(np.diff(self.stage_offsets) * strips), self.depths[stages]),
            offsets_of(np.diff(self.summed_offsets)[stages]),
            self.summed[positions_of(self.summed_offsets, stages)],
            *(self.targets[stages], self.surrounded[stages], self.served[stages]),
        )

    def arrays(self) -> dict[str, np.ndarray]:
        return dict(zip(self._fields[:-1], self, strict=False))


class _Depth(NamedTuple):
    """The stages of one depth. Each serves a stretch of the ranked targets, from its `live` keys."""

    firsts: Integers
    served: Integers
    live: Integers

    def halved(self, kept: Integers, count: int) -> "_Depth":
        """Two children for each stage that serves several targets."""
        parents = np.flatnonzero(self.served > 1)
        firsts, served = self.firsts[parents], self.served[parents]
        halves, parents = served // 2, np.repeat(parents, 2)
        offsets = np.searchsorted(kept, count * np.arange(len(self.served) + 1))
        children = np.repeat(np.arange(len(parents)), np.diff(offsets)[parents])
        return _Depth(
            np.column_stack([firsts, firsts + halves]).ravel(),
            np.column_stack([halves, served - halves]).ravel(),
            children * count + kept[positions_of(offsets, parents)] % count,
        )


def lay_out(
    problem: Problem, order: Integers, targets: Integers, entries: float, limits: Limits
) -> StripLayout:
    """A variable is read from its neighbours if a table on them all has no more than that many entries."""
    count, places, (offsets, neighbours) = len(order), np.argsort(order), problem.graph.graph
    graph = Graph(offsets_of(np.diff(offsets)[order]), places[neighbours[positions_of(offsets, order)]])
    surrounded = _can_surround(problem, entries)[targets]
    held_offsets, held = held_by(problem, targets, surrounded, limits)
    held, homes = places[held], places[held[held_offsets[:-1]]]
    strips, strip_of = _strips(graph, homes, owners_of(held_offsets), held, limits.threads)
    strip_offsets, ranking = group_by(strip_of, len(strips))
    within, live = _stretches(strips[:, 0], strips[:, 1] - strips[:, 0])
    depth = _Depth(strip_offsets[:-1], np.diff(strip_offsets), within * count + live)
    columns: list[tuple[Integers, ...]] = []
    while len(depth.served):
        limits.require_time()
        stages, slots = _stretches(depth.firsts, depth.served)
        rows = ranking[slots]
        holders = np.repeat(stages, np.diff(held_offsets)[rows])
        kept = np.unique(holders * count + held[positions_of(held_offsets, rows)])
        summers, summed = np.divmod(_farthest_first(graph, depth.live, kept), count)
        lengths = np.bincount(summers, minlength=len(depth.served))
        columns.append((depth.firsts, depth.served, np.full(len(lengths), len(columns)), lengths, summed))
        links = map(frozen, _among(graph, kept))
        along = positions_along(*links, np.arange(len(kept)), np.full(len(kept), -1))
        along = along[np.searchsorted(kept, stages * count + homes[rows])]
        ranking[slots], depth = rows[np.lexsort((along, stages))], depth.halved(kept, count)
    firsts, served, depths, lengths, summed = map(np.concatenate, zip(*columns, strict=True))
    stages = np.lexsort((depths, firsts))
    rows, reads = ranking[firsts[stages]], served[stages] == 1
    return StripLayout(
        strips=strips,
        stage_offsets=np.searchsorted(firsts[stages], strip_offsets),
        depths=depths[stages],
        summed_offsets=offsets_of(lengths[stages]),
        summed=summed[positions_of(offsets_of(lengths), stages)],
        targets=np.where(reads, targets[rows], -1),
        surrounded=reads & surrounded[rows],
        served=served[stages],
    )


def _stretches(starts: Integers, lengths: Integers) -> tuple[Integers, Integers]:
    """The numbers in these stretches, end to end, and before them the stretch that each is in."""
    offsets = offsets_of(lengths)
    owners = owners_of(offsets)
    return owners, np.arange(len(owners)) + (starts - offsets[:-1])[owners]


def _can_surround(problem: Problem, entries: float) -> Flags:
    states, (offsets, neighbours) = problem.model.cardinalities, problem.graph.graph
    bits = np.log2(states) + np.bincount(owners_of(offsets), np.log2(states)[neighbours], len(states))
    fits = bits < np.log2(np.minimum(entries, MOST_READING / states / 2))
    return np.append(fits, np.zeros(len(problem.pairs), np.bool_))


def _strips(
    graph: Graph, homes: Integers, holders: Integers, held: Integers, least: int
) -> tuple[Integers, Integers]:
    """Each strip's start and stop, and each target's strip. If they can, there are `least` or more."""
    count, span = len(graph.offsets) - 1, int(np.ptp(homes)) + 1
    reach = np.arange(count)
    np.maximum.at(reach, owners_of(graph.offsets), graph.neighbours)
    # No factor leads from before place p to `beyond[p]` or later.
    beyond = np.append(0, np.maximum.accumulate(reach) + 1)
    wanted = _THICKNESS * np.mean(beyond[1:] - np.arange(count))
    number = min(max(round(span / max(wanted, _THINNEST)), least), _MOST_STRIPS)
    _, strip_of = np.unique((homes - homes.min()) * number // span, return_inverse=True)
    starts, stops = np.full(strip_of.max() + 1, count), np.zeros(strip_of.max() + 1, np.int64)
    np.minimum.at(starts, strip_of[holders], held)
    np.maximum.at(stops, strip_of[holders], held + 1)
    starts = np.minimum.accumulate(starts[::-1])[::-1]
    return np.column_stack([starts, np.maximum(np.maximum.accumulate(stops), beyond[starts])]), strip_of


def _among(graph: Graph, keys: Integers) -> Graph:
    """The graph on these rising keys that joins the neighbours within each stage."""
    places = keys % (len(graph.offsets) - 1)
    sources = np.repeat(np.arange(len(keys)), np.diff(graph.offsets)[places])
    wanted = (keys - places)[sources] + graph.neighbours[positions_of(graph.offsets, places)]
    found = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    joined = keys[found] == wanted
    return Graph(offsets_of(np.bincount(sources[joined], minlength=len(keys))), found[joined])


def _farthest_first(graph: Graph, live: Integers, kept: Integers) -> Integers:
    """The keys that are not kept, stage by stage. The search's root is joined to all the kept."""
    (offsets, neighbours), sources, size = _among(graph, live), np.searchsorted(live, kept), len(live)
    distances, rooted = np.full(size + 1, -1), np.append(neighbours, sources)
    search_from(np.append(offsets, len(rooted)), rooted, size, distances, np.empty(size + 1, np.int64))
    distances = np.where(distances < 0, size + 2, distances)[:size]
    ranked = np.lexsort((-distances, live // (len(graph.offsets) - 1)))
    return live[ranked[distances[ranked] > 1]]
