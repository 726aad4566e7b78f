"""One run of the rule: its programs are planned as the checker takes them, so that it is its own check.

A step's loss widens every target that it serves, so it pays the run's price over its share of the targets.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from certify.check.core.errors import OutOfTime
from certify.check.core.limits import Limits, clock
from certify.check.core.witness import Proof, Witness
from certify.check.log_z.lumping.rule import SIGNS
from certify.check.log_z.lumping.steps import Words
from certify.check.log_z.lumping.tables import LumpStore
from certify.check.marginals.lumping.rule import BACKWARD, FORWARD, TREE, Crossing
from certify.check.marginals.lumping.stages import StageTree, Trail, TreeWalk, next_stage
from certify.check.marginals.problem import Problem
from certify.generate.log_z.lumping.courses import Course
from certify.generate.log_z.lumping.passes import HIGHEST_PRICE, LARGEST_TABLE, LumpRoom
from certify.generate.log_z.lumping.planner import LumpPlanner, plan_next
from certify.generate.log_z.truncation.pace import Effort, Pace, PassBudget
from certify.generate.marginals.lumping.layout import StripLayout
from certify.generate.marginals.route import Found
from solvers.numerics.arrays import Floats, offsets_of
from solvers.numerics.compiled import lean_kernel

# A path down a tree holds the factors about this many times over.
_COPIES = 3
# Half of the memory is for the bags. A walk's share of the rest also holds the tables that it reads.
_SHARES_A_THREAD = 4
# A pass's last steps serve few targets, and still count as serving this share.
_LEAST_SHARE = 0.05

Efforts = dict[tuple[int, str], Effort]


class RunPlan(NamedTuple):
    """The price to start from, when the passes and the trees are to end, and an earlier run's efforts."""

    price: float
    passes: PassBudget = PassBudget()
    trees: PassBudget = PassBudget()
    efforts: Efforts | None = None


class FinishedRun(NamedTuple):
    found: Found | None
    efforts: Efforts
    pass_seconds: float
    tree_seconds: float


class _Steering:
    """A pace over several walks, which may run at once."""

    def __init__(self, pace: Pace) -> None:
        self.pace, self._steps, self._work = pace, 0, 0

    def note(self, steps: int, work: int) -> None:
        self._steps, self._work = self._steps + steps, self._work + work
        self.pace.note(self._steps, self._work)


def run(
    problem: Problem, course: Course, layout: StripLayout, total: int, plan: RunPlan, limits: Limits
) -> FinishedRun:
    """`total` counts the targets, even of strips that have no tree. A strip that ends late is lost."""
    began, count, strips = clock(), len(course.order), len(layout.strips)
    each = replace(limits, memory=limits.memory // (_SHARES_A_THREAD * limits.threads))
    room = LumpRoom.of(problem.graph, 0, LARGEST_TABLE, each, _COPIES)
    choices = course._asdict() | layout.arrays()
    crossing = Crossing(problem, Witness(**choices, cells=room.slots, tables=room.tables), limits)
    threads, passes = (
        crossing.limits.threads,
        [(purpose, side) for purpose in (FORWARD, BACKWARD) for side in SIGNS],
    )
    programs: dict[tuple[str, int, int], Words] = {}
    steering: dict[tuple[int, str], _Steering] = {}
    idle: list[LumpPlanner] = []

    def planned(
        walk: TreeWalk, key: tuple[int, int], scales: Floats, own: _Steering, progress: Callable[[], int]
    ) -> None:
        try:
            planner = idle.pop()
        except IndexError:
            planner = room.planner(walk.store)
        planner.plans["length"], control, steps, work = 0, walk.store.controls[0], 0, 0
        while not walk.finished:
            limits.require_time()
            if _advance(
                walk.store, walk.trail, walk.tree, planner, scales, own.pace.price, work + own.pace.stride
            ):
                planner = planner.lengthened()
            own.note(progress() - steps, int(control["work"]) - work)
            steps, work = progress(), int(control["work"])
        programs[walk.side, *key] = planner.program[: planner.plans[0]["length"]].copy()
        idle.append(planner)

    def drive_pass(walk: TreeWalk, strip: int, purpose: int) -> None:
        if (job := (purpose, walk.side)) not in steering:
            rounds, now = math.ceil(len(passes) / threads) - passes.index(job) // threads, clock()
            aim, limit = (now + (end - now) / rounds for end in plan.passes[:2])
            steps = layout.strips[-1, 0] if purpose == FORWARD else count - layout.strips[0, 1]
            budget = plan.passes._replace(aim=aim, limit=limit)
            effort = plan.efforts[job] if plan.efforts else None
            steering[job] = _Steering(Pace(plan.price, max(steps, 1), budget, effort))
        share = max((strips - strip if purpose == FORWARD else strip + 1) / strips, _LEAST_SHARE)
        control = walk.store.controls[0]
        planned(walk, (strip, purpose), np.array([1 / share]), steering[job], lambda: int(control["step"]))

    def drive_tree(walk: TreeWalk, strip: int, purpose: int) -> None:
        served, progress = (
            layout.served[slice(*layout.stage_offsets[strip : strip + 2])],
            walk.trail.progress[0],
        )
        before = offsets_of(served == 1)
        planned(walk, (strip, purpose), total / served, trees, lambda: int(before[progress["stage"]]))

    def read(strip: int) -> None:
        crossing.read(strip, drive_tree)
        is_read[strip] = True

    crossing.cross(drive_pass)
    crossed, is_read = clock(), np.zeros(strips, np.bool_)
    efforts = {job: own.pace.effort() for job, own in steering.items()}
    price = max(effort.price for effort in efforts.values())
    trees = _Steering(Pace(price, len(SIGNS) * int((layout.served == 1).sum()), plan.trees, None))
    with suppress(OutOfTime):
        crossing.limits.map(read, np.flatnonzero(np.diff(layout.stage_offsets)).tolist())
    seconds, found, done = (crossed - began, clock() - crossed), None, layout.only(is_read)
    if is_read.any():
        choices |= done.arrays() | dict(zip(("cells", "tables"), np.max(crossing.used, axis=0), strict=True))
        for side in SIGNS:
            rows = [
                programs[side, strip, purpose] if purpose != TREE or is_read[strip] else np.zeros(0, np.int32)
                for strip in range(strips)
                for purpose in (FORWARD, BACKWARD, TREE)
            ]
            choices |= {
                side: np.concatenate(rows),
                f"{side}_offsets": offsets_of(np.array(list(map(len, rows)))),
            }
        box = crossing.box(done.targets[done.targets >= 0])
        found = Found(box.claimable(), (Proof("lumping", Witness(**choices)),))
    return FinishedRun(found, efforts, *seconds)


@lean_kernel
def _advance(
    store: LumpStore,
    trail: Trail,
    tree: StageTree,
    planner: LumpPlanner,
    scales: Floats,
    price: float,
    work: int,
) -> bool:
    """Plan and obey, until the work done reaches `work`. True if it stops for a longer program instead."""
    control, progress = store.controls[0], trail.progress[0]
    while progress.stage < len(tree.depths) and control.work < work:
        if control.step == control.steps:
            next_stage(store, trail, tree)
        else:
            planner.plans[0].price = min(price * scales[progress.stage], HIGHEST_PRICE)
            if not plan_next(store, planner):
                return True
    return False
