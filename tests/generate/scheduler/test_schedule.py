"""The schedule, with scripted methods on a simulated clock."""

import math

import numpy as np
import pytest

from certify.api.results import Stop
from certify.check.core.errors import OutOfMemory, Rejected
from certify.check.core.limits import Limits
from certify.generate.scheduler.schedule import Job, run_jobs
from certify.generate.scheduler.worker import SELDOM, SOMETIMES, USUALLY, Forecast, Side
from tests.generate.scheduler.scripts import TIME, falling, play, scripted


def finisher(needs, says):
    """A method that has nothing to show until it has the exact answer."""

    class Finisher(scripted(0.0, begins=needs, once=True)):
        def forecast(self, limits):
            return Forecast(to_finish=says)

    return Finisher


@pytest.fixture
def race(monkeypatch):
    monkeypatch.setattr("solvers.numerics.clock.time", TIME)
    return lambda seconds, **methods: play(monkeypatch, seconds, methods)


def test_the_method_that_gains_most_gets_most_of_the_time(race):
    result = race(10, search=scripted(0.5), truncation=scripted(falling(0.1, 0.5)))
    assert result.width < 0.1 / math.sqrt(7)


@pytest.mark.parametrize("seed", range(30))
def test_a_random_field_is_run_within_twice_its_best_method_and_gains_from_time(race, seed):
    rng = np.random.default_rng(seed)
    field = [
        (falling(10 ** rng.uniform(-2, 0), rng.uniform(0.1, 0.7)), 10 ** rng.uniform(-2.5, -1), promise)
        for promise in (USUALLY, SOMETIMES, SOMETIMES, SOMETIMES)
    ]
    methods = {f"m{k}": scripted(w, begins=begins, promise=p) for k, (w, begins, p) in enumerate(field)}
    short, long = (race(seconds, **methods).width for seconds in (10, 40))
    assert short <= 2 * min(width(5) for width, *_ in field)
    assert long <= 1.3 * short


@pytest.mark.parametrize("seconds", [10, 13, 20, 40, 100])
def test_fallbacks_leave_a_slow_starter_time_for_both_sides(race, seconds):
    result = race(
        seconds,
        truncation=scripted(0.01, begins=9),
        bethe=scripted(10, begins=1.5, sides=Side.LOWER, promise=SELDOM),
        trw=scripted(10, begins=2.5, sides=Side.UPPER, promise=SELDOM),
    )
    assert (result.lower_method, result.upper_method) == ("truncation", "truncation")


def test_a_slow_starter_leaves_time_for_quicker_ones_that_promise_more(race):
    result = race(
        10,
        truncation=scripted(8, begins=9, promise=SOMETIMES),
        quadratic=scripted(1, begins=3, sides=Side.UPPER),
        autoregressive=scripted(1, begins=4, sides=Side.LOWER),
    )
    assert (result.lower_method, result.upper_method) == ("autoregressive", "quadratic")


def test_a_usual_leader_that_starts_slowly_shares_the_time_with_one_that_is_gaining(race):
    result = race(10, regularity=scripted(falling(1, 0.5)), autoregressive=scripted(0.01, begins=3))
    assert result.lower_method == "autoregressive"


def test_a_cheap_fallback_is_tried_before_the_leaders_take_the_time(race):
    result = race(
        2,
        quadratic=scripted(falling(5, 0.3), sides=Side.UPPER),
        autoregressive=scripted(falling(5, 0.3), sides=Side.LOWER),
        mean_field=scripted(1, begins=0.01, sides=Side.LOWER, promise=SELDOM, once=True),
    )
    assert result.lower_method == "mean_field"


def test_a_note_names_the_usual_leader_that_had_too_little_time(race):
    result = race(0.1, truncation=scripted(0.01, begins=9), trw=scripted(10, promise=SELDOM))
    assert (result.upper_method, result.outlook) == ("trw", "")
    assert result.notes == ("truncation usually leads, and was ruled out: its first step needs about 9 s",)


def test_the_outlook_foresees_a_longer_run(race):
    methods = {"truncation": scripted(falling(0.1, 0.6)), "trw": scripted(10, promise=SELDOM)}
    foreseen = float(race(10, **methods).outlook.split()[-1])
    assert 1 / 1.5 < race(40, **methods).width / foreseen < 1.5


def test_the_run_ends_once_a_long_shot_is_out_of_reach(race):
    creeping = scripted(lambda seconds: 8 + 0.5 / math.sqrt(seconds))
    result = race(100, quadratic=scripted(1, least=0.01, once=True), truncation=creeping)
    assert result.stop is Stop.EXHAUSTED
    assert result.seconds < 20


def test_a_method_that_trails_at_first_and_gains_faster_is_found(race):
    result = race(
        10, search=scripted(falling(1, 0.1)), truncation=scripted(falling(0.3, 0.8), promise=SOMETIMES)
    )
    assert result.width < 0.3 * 5**-0.8


def test_a_crude_first_bound_is_followed_up_in_a_short_run(race):
    crude = scripted(lambda seconds: 12 if seconds < 0.05 else 0.01, begins=0.02, least=0.04)
    gaining = scripted(lambda seconds: 2 + 1 / math.sqrt(seconds), promise=SOMETIMES)
    assert race(0.8, truncation=crude, search=gaining).upper_method == "truncation"


@pytest.mark.parametrize("needs", [0.01, 1, 8])
def test_an_exact_answer_in_sight_is_taken_with_little_delay(race, needs):
    result = race(10, truncation=scripted(falling(0.1, 0.6)), counting=finisher(needs, says=needs))
    assert result.stop is Stop.EXACT
    assert result.seconds < 1.1 * needs + 0.03


def test_a_forecast_that_is_never_met_costs_the_others_little(race):
    result = race(10, exact=finisher(1000, says=1), truncation=scripted(falling(0.1, 0.6)))
    assert result.width < 0.1 * 7**-0.6


def test_a_run_without_a_limit_ends_when_every_method_declines(race):
    result = race(
        math.inf, truncation=scripted(1, least=0.01, once=True), exact=finisher(math.inf, says=None)
    )
    assert (result.stop, result.width) == (Stop.EXHAUSTED, pytest.approx(1))


def test_a_rejected_witness_is_reported_by_default(race):
    def rejected(_):
        raise Rejected("no")

    result = race(1, search=scripted(rejected), trw=scripted(1))
    assert result.notes == ("search gave up: no",)


def test_jobs_pass_on_what_they_leave_and_are_left_out_if_they_do_not_fit(race):
    given = []

    def using(share):
        def run(turn):
            given.append(turn.remaining)
            TIME.now += share * turn.remaining

        return run

    def greedy(_):
        raise OutOfMemory("too much")

    jobs = [
        Job("quick", 1, using(0.5)),
        Job("slow", 1, using(1), least=11),
        Job("greedy", 1, greedy),
        Job("last", 2, using(1)),
    ]
    failed = {job.name: str(error) for job, error in run_jobs(jobs, Limits.of(10))}
    assert given == pytest.approx([2.5, 8.75])
    assert failed == {"slow": "the time was too short", "greedy": "too much"}
