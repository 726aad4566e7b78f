"""Scripted methods on a simulated clock."""

import math
from types import SimpleNamespace

import certify
from certify.api.log_z import run
from certify.check.core.interval import Interval
from certify.check.core.limits import Limits, clock
from certify.check.log_z.statement import prove
from certify.generate.log_z import contest
from certify.generate.log_z.method import Method
from certify.generate.scheduler.worker import USUALLY, Forecast, Side
from solvers import families

MODEL = families.torus((6, 6), 0.5)
MIDDLE = 40.0
TIME = SimpleNamespace(now=1.0, perf_counter=lambda: TIME.now)


def scripted(width, *, begins=0.0, least=0.0, sides=Side.BOTH, promise=USUALLY, once=False):
    """A method that starts afresh in each turn, and reaches `width(seconds)` or a fixed width.

    It declines a turn under `begins`, and takes at least `least`.
    """

    class Scripted(Method):
        def forecast(self, limits):
            return Forecast(begins, promise)

        def improve(self, turn):
            if turn.remaining < begins:
                return
            seconds = max(begins if once else turn.remaining, least)
            TIME.now += seconds
            self.finished, half = once, (width(seconds) if callable(width) else width) / 2
            lower = MIDDLE - half if Side.LOWER in turn.sides & sides else -math.inf
            upper = MIDDLE + half if Side.UPPER in turn.sides & sides else math.inf
            if turn.limits.deadline + 0.05 * seconds >= clock():
                yield prove(self.model, "trivial", Limits())._replace(interval=Interval(lower, upper))

        def at_size(self, size, limits):
            raise NotImplementedError

    Scripted.sides, Scripted.promise = sides, staticmethod(lambda _: promise)
    return Scripted


def falling(at_one_second, power):
    return lambda seconds: at_one_second * seconds**-power


def play(monkeypatch, seconds, portfolio, **options):
    """Run the default portfolio with these methods in place of the real ones."""
    monkeypatch.setattr("solvers.numerics.clock.time", TIME)
    monkeypatch.setattr(run, "DEFAULT_METHODS", tuple(portfolio))
    monkeypatch.setattr(contest, "method_named", portfolio.get)
    return certify.log_z(MODEL, time=seconds, **options)
