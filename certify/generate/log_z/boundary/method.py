"""`boundary`: log Z of a lattice up to about 70 bits wide, with any fields, states and zeros.

It lays the model out, surveys it with rough sweeps, and then sweeps as finely as the time allows. The size is
the number of digits that it aims for.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from threading import Event
from typing import TYPE_CHECKING

import numpy as np

from certify.check.core.errors import OutOfTime, Rejected
from certify.check.core.limits import Limits, clock
from certify.check.log_z.boundary.rule import (
    LARGEST_ERROR,
    RowSweep,
    interval_of,
    log_relative_error,
    steps_of,
)
from certify.check.log_z.statement import Bound, prove, recorded
from certify.generate.log_z.boundary.pace import SweepPace
from certify.generate.log_z.boundary.survey import A_CELL, Survey, surveyed
from certify.generate.log_z.method import Method
from certify.generate.scheduler.worker import SELDOM, SOMETIMES, USUALLY, Forecast, Turn
from solvers.models import Ising, Model
from solvers.numerics.clock import start_up
from solvers.numerics.compiled import blas_threads

if TYPE_CHECKING:
    from certify.generate.log_z.boundary.layout import GridLayout

# A planar graph has fewer than three edges a variable, and one with both diagonals of each square has four.
_MOST_PAIRS_A_VARIABLE = 4.5
_TO_LAY_OUT = 6e-6
# The most cells for each variable, beyond a few that any model may have; and the most bits in a bond.
_CELLS_A_VARIABLE, _FREE_CELLS, _MOST_BOND_BITS = 4, 100, 8
# Past these, the far sweep needs more digits than floats have, or than there is time for. Strong couplings
# leave the two sides' frontiers too unlike.
_USUAL_ROW_BITS, _USUAL_BOND_BITS, _USUAL_RANGE = 72, 2.0, 6.0
# A survey takes this many cells' time for each cell, and all the work about this many surveys'.
_CELLS_TO_SURVEY, _SURVEYS_TO_FINISH = 2.4, 2.0
# A survey is repeated while its gauges gain this many nats, unless the mismatch is past hope.
_WORTH_REPEATING, _MOST_SURVEYS, _HOPELESS = 20.0, 2, 25.0
# What rounding loses in a step, for each column.
_ROUNDING = 2e-14
# The nats by which the far sweep is meant to rise above the truth: the least that there is time for.
_RISES = (0.25, 0.5, 1.0, 2.0)
# One that rises by this many has run away. It starts again, this many times finer.
_RUNAWAY, _FINER = 9.0, 100.0
# A claim is this many relative errors wide, with its room for other machines.
_CLAIM = 7.5
_COARSEST_ERROR, _FINEST_ERROR = LARGEST_ERROR / 4, 1e-10
# Other methods usually reach this width before a survey would end.
_EASY_WIDTH = 3.0
# They may reach this width for each variable, so they first get this share of the time that it would take.
_MODEST_WIDTH, _HEAD_START = 1e-7, 0.5
# Sweeping is worth it if the width so far falls this many times. Other methods gain about as much by going
# on.
_WORTHWHILE = 30.0
# A pass aims to end within the first share of its turn. It is given up at the second share of the run's time
# left, so that the other methods still have some. A later pass must gain the third factor.
_SHARE_OF_TURN, _SHARE_OF_RUN, _NEXT_PASS = 0.82, 0.94, 3.0


class Boundary(Method):
    """Its one pass takes the place of an exact sum, so it forecasts a finish where it expects to lead."""

    def __init__(self, model: Model, rng: np.random.Generator) -> None:
        super().__init__(model, rng)
        self._layout: GridLayout | None = None
        self._survey: Survey | None = None
        self._surveys, self._is_usual, self._waits_until = 0, False, -math.inf
        # The far sweep and its tolerances serve every pass.
        self._far: tuple[RowSweep, list[float]] | None = None
        self._caution = self._slowness = 1.0
        # The relative error that the next pass must reach to be worth its time.
        self._wanted, self._has_bound = _COARSEST_ERROR, False

    @staticmethod
    def obstacle(model: Model) -> str | None:
        if isinstance(model, Ising):
            pairs = float(len(model.J))
        else:
            # Both ends list each pair. Wide factors are ruled out first, as listing their pairs is slow.
            is_wide = np.diff(model.scope_offsets).max(initial=0) > _MOST_BOND_BITS
            pairs = math.inf if is_wide else len(model.graph.neighbours) / 2
        is_dense = pairs > _MOST_PAIRS_A_VARIABLE * model.variable_count
        return "the graph has too many edges for a flat lattice" if is_dense else None

    def forecast(self, limits: Limits) -> Forecast:
        if self._layout is None:
            return Forecast(_TO_LAY_OUT * self.model.variable_count, self._first_promise())
        if self._survey is None or self._needs_survey():
            seconds = _SURVEYS_TO_FINISH * _CELLS_TO_SURVEY * A_CELL * self._layout.grid.size
            if not self._is_usual:
                return Forecast(seconds, SELDOM)
            return Forecast(seconds, USUALLY, seconds if clock() >= self._waits_until else None)
        seconds = self._seconds(self._survey, self._wanted, _RISES[-1], limits) / _SHARE_OF_TURN
        return Forecast(seconds, SOMETIMES) if self._has_bound else Forecast(seconds, USUALLY, seconds)

    def seconds_to_finish(self, limits: Limits) -> float | None:
        """A first forecast, for a search that would run the method itself. None if it would not lead."""
        if self._first_promise() == USUALLY:
            self._lay_out()
        return self.forecast(limits).to_finish

    def improve(self, turn: Turn) -> Iterator[Bound]:
        self._wanted = min(self._wanted, turn.best.width / (_CLAIM * _WORTHWHILE))
        if self._layout is None:
            self._lay_out()
            self._is_usual &= turn.width < _EASY_WIDTH
            if turn.width > _MODEST_WIDTH * self.model.variable_count:
                self._waits_until = clock() + _HEAD_START * self.forecast(turn.limits).seconds
        bound = None
        with blas_threads(1):
            while not (bound or self.finished) and self.forecast(turn.limits).seconds <= 1.2 * turn.remaining:
                if self._survey is None or self._needs_survey():
                    self._take_survey(turn.limits)
                else:
                    bound = self._pass_in_time(self._survey, turn)
                self.finished |= bool(
                    self._survey and not self._needs_survey() and self._is_spent(self._survey)
                )
        if bound:
            yield bound

    def at_size(self, size: int, limits: Limits) -> Bound:
        self._lay_out()
        with blas_threads(1), suppress(Rejected):
            while not self.finished:
                if self._survey is None or self._needs_survey():
                    self._take_survey(limits)
                elif bound := self._pass(self._survey, max(0.1 ** max(size, 2), 1e-15), _RISES[0], limits):
                    return bound
        return prove(self.model, "trivial", limits)

    def _first_promise(self) -> float:
        """Laying out is quick, but for very large models, which no sweep could finish."""
        return USUALLY if self.model.variable_count < 10 * _USUAL_ROW_BITS**2 else SELDOM

    def _lay_out(self) -> None:
        with start_up():  # Its parts of SciPy are slow to load.
            from certify.generate.log_z.boundary.layout import layout_of

        layout = layout_of(self.model, _CELLS_A_VARIABLE * self.model.variable_count + _FREE_CELLS)
        if layout is None or layout.bond_bits.max() > _MOST_BOND_BITS:
            self.finished = True
            return
        self._layout = layout
        self._is_usual = (
            layout.row_bits <= _USUAL_ROW_BITS
            and layout.work <= layout.bond_bits.size * 8**_USUAL_BOND_BITS
            and _typical_range(self.model) <= _USUAL_RANGE
        )

    def _needs_survey(self) -> bool:
        return self._survey is None or (
            self._surveys < _MOST_SURVEYS
            and self._survey.gained > _WORTH_REPEATING
            and self._survey.forward.magnified.max() < _HOPELESS
        )

    def _take_survey(self, limits: Limits) -> None:
        assert self._layout is not None
        self._survey = surveyed(self.model, self._layout.grid, self._survey, limits)
        self._surveys += 1

    def _is_spent(self, survey: Survey) -> bool:
        """Whether rounding alone would spoil either sweep."""
        rounding = _ROUNDING * survey.forward.columns
        return self._wanted < self._finest(survey) or survey.backward.floor(rounding) > _RISES[-1]

    def _finest(self, survey: Survey) -> float:
        return max(_FINEST_ERROR, survey.forward.floor(_ROUNDING * survey.forward.columns))

    def _seconds(self, survey: Survey, error: float, rise: float, limits: Limits) -> float:
        """The two sweeps share two threads, but not the interpreter."""
        near = float(survey.forward.seconds(max(error, _FINEST_ERROR)).sum())
        far = 0.0 if self._far else float(survey.backward.seconds(rise / self._caution).sum())
        return self._slowness * (near + far if limits.threads == 1 else max(near, far) + min(near, far) / 3)

    def _pass_in_time(self, survey: Survey, turn: Turn) -> Bound | None:
        seconds = _SHARE_OF_TURN * turn.remaining
        error = min(max(self._finest(survey), turn.width / (2 * _CLAIM)), self._wanted)
        fits = (r for r in _RISES if self._seconds(survey, self._wanted, r, turn.limits) <= seconds / 2)
        limits = turn.limits.within(_SHARE_OF_RUN * turn.limits.remaining)
        try:
            return self._pass(survey, error, next(fits, _RISES[-1]), limits, clock() + seconds)
        except OutOfTime:
            self._slowness *= max(2.0, 2 * seconds / self._seconds(survey, self._wanted, _RISES[-1], limits))
            raise

    def _pass(
        self, survey: Survey, error: float, rise: float, limits: Limits, ends: float = math.inf
    ) -> Bound | None:
        """Aim for that relative error, or for a larger one as far as is needed to end in time."""
        assert self._layout is not None
        share, far_failed = replace(limits, memory=limits.memory // 2), Event()
        # On one thread, the far sweep goes first and has half the time.
        far_ends = ends if limits.threads > 1 else (clock() + ends) / 2
        near = RowSweep.start(survey.forward.columns)
        tolerances: list[float] = []

        def sweep_far() -> None:
            try:
                pace = SweepPace(
                    survey.backward, rise / self._caution, 2 * _RISES[-1] / self._caution, far_ends
                )
                self._far = self._far or _far_sweep(survey, pace, share)
            finally:
                if not self._far:
                    far_failed.set()

        def sweep_near() -> None:
            pace = SweepPace(survey.forward, error * math.exp(-rise), _COARSEST_ERROR / 4, ends)
            for step in steps_of(survey.transfer, backward=False):
                if far_failed.is_set():
                    return
                tolerances.append(pace.next_tolerance(limits))
                near.extend(step, tolerances[-1], share, above=False)

        limits.map(lambda sweep: sweep(), (sweep_far, sweep_near))
        if self._far is None:
            self.finished, self._caution = self._caution > 1, _FINER
            return None
        far, far_tolerances = self._far
        log_error = log_relative_error(near, far)
        # Near the rule's limit, another machine might pass it.
        if not log_error <= math.log(LARGEST_ERROR / 2):
            self.finished, self._caution, self._far = self._caution > 1, _FINER, None
            return None
        self._wanted, self._has_bound = min(self._wanted, math.exp(log_error)) / _NEXT_PASS, True
        self.is_coarse = self._wanted >= self._finest(survey)
        witness = {"grid": self._layout.grid, "gauges": survey.gauges}
        interval = interval_of(survey.transfer, near, far)
        return recorded(
            self.model, "boundary", interval, **witness, forward=tolerances, backward=far_tolerances
        )


def _far_sweep(survey: Survey, pace: SweepPace, limits: Limits) -> tuple[RowSweep, list[float]] | None:
    """With its tolerances, or None if it runs away from the rough one."""
    sweep, tolerances = RowSweep.start(survey.backward.columns), []
    for step, rough in zip(steps_of(survey.transfer, backward=True), survey.log_norms, strict=True):
        tolerances.append(pace.next_tolerance(limits))
        sweep.extend(step, tolerances[-1], limits, above=True)
        if math.log(2) * sweep.exponents[-1] > rough + _RUNAWAY:
            return None
    return sweep, tolerances


def _typical_range(model: Model) -> float:
    """The median, over the factors of several variables, of the range of their finite log weights."""
    if isinstance(model, Ising):
        ranges = 2 * np.abs(model.J)
    else:
        logs, starts = (
            np.where(np.isfinite(model.log_tables), model.log_tables, np.nan),
            model.table_offsets[:-1],
        )
        ranges = np.nan_to_num(np.fmax.reduceat(logs, starts) - np.fmin.reduceat(logs, starts))
        ranges = ranges[np.diff(model.scope_offsets) > 1]
    return float(np.median(ranges)) if len(ranges) else 0.0
