"""Sharing the time among the parts of a report, so that each thing is proved once."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from certify.api.audit.findings import AuditFinding
from certify.api.audit.fixed_point import fixed_point_findings
from certify.api.convergence.run import ConvergenceResult, convergence
from certify.api.log_z.result import LogZResult
from certify.api.log_z.run import log_z
from certify.api.marginals.run import MarginalsResult, UndefinedMarginals, marginals
from certify.api.results import Stop
from certify.check.core.errors import OutOfMemory, OutOfTime
from certify.check.core.limits import Limits, clock
from certify.generate.interrupts import until_stopped
from certify.generate.log_z.method import DEFAULT_METHODS
from certify.generate.scheduler.schedule import Job, run_jobs
from certify.generate.scheduler.worker import Turn
from certify.present.report.probabilities import has_names
from certify.present.report.regimes import Regime, convergence_regime, structural_regimes
from solvers.display.drawing import thinned
from solvers.formats.claims import Numbers
from solvers.message_passing import Estimate, belief_propagation, mean_field
from solvers.models import Model
from solvers.models.names import Index

# Past this many variables, the marginals are those of a sample.
MOST_VARIABLES, SAMPLE = 10_000, 1000
# Percentages of the time for what the page leads with, log Z or the marginals, and for the other of the two.
_LEADING, _FOLLOWING = 41, 18
_SECONDS_A_METHOD = 0.1
# A diagnostic proves nothing, so it gets no time on a large model.
_LARGEST_DIAGNOSED = 50_000
# On a small one it has what it needs at once, and would spend the rest on an upper bound that is not shown.
_SECONDS_TO_DIAGNOSE, _MORE_FOR_EACH_UNIT = 0.05, 1e-3
_DIAGNOSIS, _OTHER_METHODS, _MARGINALS = "the check of BP's fixed point", "the other methods", "the marginals"


def size_of(model: Model) -> int:
    """Variables and couplings, with four table entries as one coupling."""
    return model.variable_count + model.entry_count // 4


class Work:
    """The quick parts, then log Z, then the marginals. A part that does not fit is left out with a note."""

    def __init__(
        self, model: Model, limits: Limits, seed: int, show: Callable[[str], object], risk: float = 0.0
    ) -> None:
        """Log Z may take the `risk`, and so may the marginals."""
        self.risk = risk
        self.model, self.size, self.limits, self.seed, self.show = model, size_of(model), limits, seed, show
        self.estimates: dict[str, Estimate] = {}
        self.regimes: list[Regime] = []
        self.convergence: ConvergenceResult | None = None
        self.marginals: MarginalsResult | None = None
        self.diagnostics: list[AuditFinding] = []
        self.left_out: dict[str, list[str]] = {}

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(
            f"left out or cut short ({why}): {', '.join(what)}" for why, what in self.left_out.items()
        )

    def run(self, tolerance: float) -> LogZResult:
        for_log_z, for_marginals = (_FOLLOWING, _LEADING) if has_names(self.model) else (_LEADING, _FOLLOWING)
        # Log Z gets its share of the whole time, however long the parts before it took.
        promised = for_log_z / 100 * self.limits.remaining
        # Each part with its percentage of the time, and the seconds that it needs for each unit of size.
        parts: list[tuple[str, float, float, Callable[[Limits], None]]] = [
            ("BP's estimate", 8, 1.5e-7, partial(self._estimate, "BP", belief_propagation)),
            ("the mean-field estimate", 4, 1.5e-7, partial(self._estimate, "mean-field", mean_field)),
            ("the regimes", 13, 2e-7, self._regimes),
            ("BP's convergence", 6, 3.5e-7, self._convergence),
            ("log Z", for_log_z, 0.0, partial(self._log_z, promised)),
            (_DIAGNOSIS, 3, 5e-6, partial(self._diagnose, tolerance)),
            (_MARGINALS, for_marginals, 1.2e-6, self._marginals),
            (_OTHER_METHODS, 7, 1e-6, self._other_methods),
        ]
        jobs = [
            Job(title, share, partial(self._play, title, task), cost * self.size)
            for title, share, cost, task in parts
        ]
        for job, error in run_jobs(jobs, self.limits):
            if job.name == "log Z":  # No report is without it.
                self._log_z(promised, self.limits.within(0.0))
            elif self._is_wanted(job.name):
                reason = str(error) if isinstance(error, OutOfMemory) else "the time was too short"
                reason = "the run was interrupted" if self.limits.interrupted.is_set() else reason
                self.left_out.setdefault(reason, []).append(job.name)
        return self.interval

    def _is_wanted(self, title: str) -> bool:
        """The parts after log Z depend on what it found."""
        if title not in (_DIAGNOSIS, _OTHER_METHODS, _MARGINALS):
            return True
        if self.interval.upper == -math.inf or not self.model.variable_count:
            return False
        if title == _DIAGNOSIS:
            return (
                "BP" in self.estimates and self.estimates["BP"].converged and self.size <= _LARGEST_DIAGNOSED
            )
        return title == _MARGINALS or self.interval.stop is Stop.EXACT

    def _play(self, title: str, task: Callable[[Limits], None], turn: Turn) -> None:
        try:
            if self._is_wanted(title):
                self.show(f"working on {title}")
                task(turn.limits.within(turn.remaining))
        except KeyboardInterrupt:
            self.limits.interrupted.set()
            self.limits.require_time()

    def _log_z(self, promised: float, limits: Limits) -> None:
        self.interval = log_z(
            self.model,
            seed=self.seed,
            risk=self.risk,
            progress=lambda step: self.show(str(step)),
            **_options(replace(limits, deadline=max(limits.deadline, clock() + promised))),
        )
        if self.limits.interrupted.is_set() and self.interval.stop is Stop.TIME:
            self.interval = replace(self.interval, stop=Stop.INTERRUPTED, outlook="")
        self._heed(self.interval.stop)

    def _heed(self, stop: Stop) -> None:
        if stop is Stop.INTERRUPTED:
            self.limits.interrupted.set()

    @contextmanager
    def _hearing_interrupts(self) -> Iterator[None]:
        """Around a call that would otherwise keep a Ctrl-C to itself, or turn it into another error."""
        finished = False
        with until_stopped(self.limits):
            yield
            finished = True
        if not finished:
            raise OutOfTime("the time limit was reached")

    def _estimate(self, name: str, solve: Callable[..., Estimate], limits: Limits) -> None:
        with self._hearing_interrupts():
            estimate = solve(self.model, time=_options(limits)["time"], threads=limits.threads)
            _ = estimate.log_z  # Computed on first use, which has to fall within the time.
            self.estimates[name] = estimate

    def _regimes(self, limits: Limits) -> None:
        with self._hearing_interrupts():
            for regime in structural_regimes(self.model, limits):
                self.regimes.append(regime)

    def _convergence(self, limits: Limits) -> None:
        with self._hearing_interrupts():
            self.convergence = convergence(self.model, **_options(limits.within(limits.remaining / 2)))
            self.regimes.append(convergence_regime(self.convergence))

    def _diagnose(self, tolerance: float, limits: Limits) -> None:
        bp = self.estimates["BP"]
        limits = limits.within(_SECONDS_TO_DIAGNOSE + _MORE_FOR_EACH_UNIT * self.size)
        with self._hearing_interrupts():
            self.diagnostics = fixed_point_findings(
                self.model, Numbers.exact(bp.flat_marginals), bp, tolerance, limits
            )

    def _other_methods(self, limits: Limits) -> None:
        """An exact answer ends the contest before most methods have had a turn. Give each a short one."""
        for name in [name for name in DEFAULT_METHODS if name not in ("exact", *self.interval.by_method)]:
            limits.require_time()
            own = log_z(
                self.model, methods=name, seed=self.seed, **_options(limits.within(_SECONDS_A_METHOD))
            )
            self._heed(own.stop)
            self.interval = replace(self.interval, by_method={**self.interval.by_method, **own.by_method})

    def _marginals(self, limits: Limits) -> None:
        count = self.model.variable_count
        try:
            result = marginals(
                self.model,
                variables=list(map(Index, thinned(count, SAMPLE))) if count > MOST_VARIABLES else None,
                seed=self.seed,
                risk=self.risk,
                progress=lambda step: self.show(f"marginals, {step}"),
                **_options(limits),
            )
        except UndefinedMarginals as error:
            self.left_out[str(error)] = [_MARGINALS]
            return
        self._heed(result.stop)
        # A finite lower bound on log Z is the proof of Z > 0 that the marginals may lack.
        defined = result.defined or self.interval.proved.lower > -math.inf
        self.marginals = replace(result, box=replace(result.box, defined=defined))


def _options(limits: Limits) -> dict[str, Any]:
    return {"time": max(limits.remaining, 1e-6), "memory": limits.memory, "threads": limits.threads}
