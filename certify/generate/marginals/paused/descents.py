"""Planning the stages of trees as the checker takes them, so that the search is its own check."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from certify.check.core.limits import Limits
from certify.check.core.witness import Proof, Witness
from certify.check.log_z.truncation.frontier import PausedPass
from certify.check.log_z.truncation.state import SIDES
from certify.check.marginals.conditionals import Targets
from certify.check.marginals.odds import Odds
from certify.check.marginals.paused import Descent
from certify.check.marginals.problem import Problem
from certify.generate.log_z.truncation.orders import Decimation
from certify.generate.log_z.truncation.passes import Style, planned, room_for
from certify.generate.log_z.truncation.planner import new_planner
from certify.generate.log_z.truncation.weights import PROFILE
from certify.generate.marginals.paused.pacing import TreePace
from certify.generate.marginals.paused.trees import Branch
from certify.generate.marginals.route import Found
from solvers.models import FactorGraph
from solvers.numerics.arrays import Integers, offsets_of


class Guides(NamedTuple):
    """What all descents of one run share."""

    graph: FactorGraph
    samples: NDArray[np.int8]
    decimation: Decimation
    style: Style
    targets: Targets


class TakenStage(NamedTuple):
    depth: int
    order: Integers
    programs: dict[str, NDArray[np.int32]]
    read: Integers


@dataclass(eq=False)
class TakenTree:
    """The stages of one tree that were finished, and the slots and tables that they needed."""

    stages: list[TakenStage] = field(default_factory=list)
    used: tuple[int, int] = (0, 0)


def descend(
    root: Branch, guides: Guides, pace: TreePace, odds: Odds, taken: TakenTree, limits: Limits
) -> None:
    """Take the tree's stages in turn. If a limit stops it, `taken` still holds the finished ones."""
    graph = guides.graph
    # Half of the memory is for the frontiers along the way down.
    own = replace(limits, memory=limits.memory // (2 * limits.threads))
    room = room_for(graph.variable_count, graph.factor_count, graph.entry_count, guides.style, own)
    descent = Descent(graph, guides.samples, room, odds, limits)
    profiles = [np.empty(room[1], PROFILE) for _ in range(limits.threads)]
    programs: dict[str, NDArray[np.int32]] = {}

    def drive(side: str, paused: PausedPass) -> None:
        planner = new_planner(paused.terms, 0, *guides.style)._replace(profiles=profiles[-(side == "upper")])
        planner.plans["steps"] = len(order)
        with pace.side(side, len(order), paused.machine) as own_pace:
            programs[side] = planned(paused.machine, paused.terms, planner, own_pace, limits).copy()

    everything = np.arange(graph.variable_count)
    path = [(guides.decimation, everything >= 0, everything)]
    for depth, branch in root.stages():
        with pace.stage(depth, branch):
            del path[depth + 1 :]
            before, kept, names = path[-1]
            decimation, held = before.rest(kept), np.zeros(len(names), np.bool_)
            held[np.searchsorted(names, branch.held)] = True
            order = names[decimation.order(limits, held)]
            read = branch.targets[: 0 if branch.children else None]
            if len(read):
                descent.read(depth, order, drive, guides.targets, read)
            else:
                descent.pause(depth, order, drive)
                path.append((decimation, held, branch.held))
        taken.used = descent.used
        taken.stages.append(TakenStage(depth, order, dict(programs), read))


def found_by(trees: Sequence[TakenTree], guides: Guides, odds: Odds, problem: Problem) -> Found | None:
    """What the finished stages prove, if they have read any target."""
    stages: list[TakenStage] = []
    for taken in trees:
        last = max((k for k, stage in enumerate(taken.stages) if len(stage.read)), default=-1)
        stages += taken.stages[: last + 1]
    if not stages:
        return None
    readers = np.full(problem.target_count, -1)
    for number, stage in enumerate(stages):
        readers[stage.read] = number
    odds.ends[:, problem.outcomes(np.flatnonzero(readers < 0))] = np.inf
    odds.errors[readers < 0] = 0.0
    ragged = {"order": [stage.order.astype(np.int32) for stage in stages]}
    ragged |= {side: [stage.programs[side] for stage in stages] for side in SIDES}
    witness = Witness(
        samples=guides.samples,
        cells=max(taken.used[0] for taken in trees),
        tables=max(taken.used[1] for taken in trees),
        depths=[stage.depth for stage in stages],
        readers=readers,
        windows=guides.targets.windows.astype(np.int32),
        window_offsets=guides.targets.window_offsets,
        **{name: np.concatenate(rows) for name, rows in ragged.items()},
        **{f"{name}_offsets": offsets_of(np.array(list(map(len, rows)))) for name, rows in ragged.items()},
    )
    return Found(odds.box().claimable(), (Proof("paused", witness),))
