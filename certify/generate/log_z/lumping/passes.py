"""Passes of the rule `lumping`, one for each side at once, and the proof that they make."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from certify.check.core.interval import Interval
from certify.check.core.limits import Limits, clock
from certify.check.log_z.lumping.rule import Ranked, result_of, room_bytes
from certify.check.log_z.lumping.tables import LumpStore
from certify.check.log_z.statement import Bound, recorded
from certify.generate.log_z.lumping.courses import Course
from certify.generate.log_z.lumping.planner import LumpPlanner, advance, new_planner
from certify.generate.log_z.truncation.pace import Effort, Pace, PassBudget
from solvers.models import FactorGraph, Model

LARGEST_TABLE = 2**23
# Above this price a pass is all bookkeeping. The first pass is made at the second.
HIGHEST_PRICE, FIRST_PRICE = 1e-3, 1e-5
# Tables that a pass may hold beyond the factors: for each variable, and besides.
_TABLES_A_VARIABLE, _SPARE_TABLES = 4, 1024
_EFFECTS_A_STATE = 64


class LumpRoom(NamedTuple):
    """The sizes of a store, and then those of its planner."""

    slots: int
    tables: int
    cap: int
    largest: int
    effects: int

    @classmethod
    def of(cls, model: FactorGraph, taken: int, cap: int, limits: Limits, copies: int = 1) -> "LumpRoom":
        """For `copies` of the factors and main tables of `cap` entries, with `taken` bytes in use."""
        count, states, memory = model.variable_count, int(model.cardinalities.max()), limits.memory
        tables = copies * (model.factor_count + _TABLES_A_VARIABLE * count) + _SPARE_TABLES
        # The planner takes a quarter of the memory, and has a word and a weight for each table.
        cap = max(min(cap, memory // 256, int(2 ** min(np.log2(model.cardinalities).sum() + 1, 60))), states)
        largest = max(cap, int(np.diff(model.table_offsets).max(initial=0)))
        effects = min(_EFFECTS_A_STATE * states * (states + 1), max(memory // 64, states * (states + 1)))
        fixed = taken + room_bytes(2 * largest + effects + 2 * tables + 24 * count, tables)
        least = 2 * copies * (model.entry_count + int(model.cardinalities.sum())) + 8 * largest
        limits.require_memory(fixed + 8 * least)
        return cls(
            min((memory - fixed) // 8, least + 64 * cap + 4 * cap * count), tables, cap, largest, effects
        )

    def planner(self, store: LumpStore) -> LumpPlanner:
        return new_planner(store, self.cap, self.largest, self.effects)


class LumpedPass(NamedTuple):
    """A finished pass. `work` is that of the sides together."""

    bound: Bound
    work: int
    seconds: float
    effort: Effort


def sweep(
    model: FactorGraph,
    course: Course,
    price: float,
    limits: Limits,
    *,
    sides: tuple[str, ...] = ("lower", "upper"),
    budget: PassBudget = PassBudget(),  # noqa: B008
    forecast: Effort | None = None,
    cap: int = LARGEST_TABLE,
) -> LumpedPass:
    """The planner's choices go straight to the checker's steps, so a pass is its own check."""
    began, ranked, each = clock(), Ranked(model, *course, limits), replace(limits, memory=limits.memory // 2)
    count, room = model.variable_count, LumpRoom.of(model, ranked.bytes, cap, each)

    def one_side(side: str) -> tuple[Interval, dict[str, np.ndarray], np.void, Effort]:
        own, now = budget, clock()
        if limits.threads == 1 and side != sides[-1]:
            own = own._replace(aim=(now + own.aim) / 2, limit=(now + own.limit) / 2)
        store = ranked.start(side, room.slots, room.tables, each)
        planner = room.planner(store)
        pace, control, plan = Pace(price, count, own, forecast), store.controls[0], planner.plans[0]
        while control["step"] < count:
            limits.require_time()
            plan["price"] = pace.price
            if advance(store, planner, control["work"] + pace.stride):
                planner = planner.lengthened()
            pace.note(int(control["step"]), int(control["work"]))
        return result_of(store), {side: planner.program[: plan["length"]].copy()}, control, pace.effort()

    intervals, programs, controls, efforts = zip(*limits.map(one_side, sides), strict=True)
    bound = recorded(
        model,
        "lumping",
        intervals[0] & intervals[-1],
        **course._asdict(),
        cells=max(int(control["slots_used"]) for control in controls),
        tables=max(int(control["tables_used"]) for control in controls),
        **programs[0] | programs[-1],
    )
    return LumpedPass(bound, sum(int(control["work"]) for control in controls), clock() - began, efforts[-1])


def least_seconds(model: Model) -> float:
    """About what the beliefs and the cheapest pass take."""
    return 2e-3 + 2e-5 * model.variable_count + 2e-7 * model.entry_count
