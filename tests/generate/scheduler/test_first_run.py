"""Runs that find kernels missing: scripted methods on a simulated clock, and then the real second process."""

from types import SimpleNamespace

import psutil
import pytest

import certify
from certify.check.core.limits import Limits
from certify.generate import ahead
from certify.generate.scheduler import first_run
from certify.generate.scheduler.worker import SOMETIMES, USUALLY, Forecast
from solvers import families
from solvers.lazy import loaded
from solvers.numerics.clock import start_up
from solvers.numerics.compiled import ON_MISS
from tests.generate.scheduler.scripts import TIME, falling, play, scripted


@pytest.fixture
def cache(monkeypatch, tmp_path):
    """`needing` gives a method a kernel, and `race` returns a run's result and its wall time."""
    monkeypatch.delenv(first_run.COMPILE_ALL)
    monkeypatch.setattr(first_run, "time", TIME)
    monkeypatch.setattr(first_run, "_bytecode", lambda kernel, _: kernel.seconds / first_run._SECONDS_A_BYTE)
    monkeypatch.setattr(ahead, "WARM_UPS", {})
    compiled = set()

    def needing(name, seconds, method):
        stats = SimpleNamespace(cache_path=tmp_path)
        kernel = SimpleNamespace(__name__=name, __module__="kernels", stats=stats, seconds=seconds)

        def compile_once(_):
            with start_up():
                if name not in compiled:
                    (ON_MISS.get() or (lambda *_: None))(kernel, False)
                    TIME.now += seconds
                    compiled.add(name)

        class Compiling(method):
            def improve(self, turn):
                assert not hasattr(self, "is_cut_off")
                self.is_cut_off = True
                Limits(threads=2).map(compile_once, [0])
                del self.is_cut_off
                yield from super().improve(turn)

        return Compiling

    def race(portfolio, **options):
        began = TIME.now
        return play(monkeypatch, 10, portfolio, **options), TIME.now - began

    return SimpleNamespace(needing=needing, race=race, compiled=compiled)


def field(cache):
    return {
        "truncation": cache.needing("leader", 11, scripted(falling(0.1, 0.5))),
        "lumping": cache.needing("equal", 9, scripted(falling(1.0, 0.5))),
        "search": cache.needing("outsider", 12, scripted(falling(0.01, 0.5), promise=SOMETIMES)),
    }


def test_a_first_run_compiles_its_leader_in_time_and_the_next_has_full_strength(cache):
    first, seconds = cache.race(field(cache))
    assert cache.compiled == {"leader"} and seconds < 14 and first.width < 0.1
    assert "put off for lumping, search" in first.notes[-1] and not first.outlook
    second, _ = cache.race(field(cache))
    third, seconds = cache.race(field(cache))
    assert second.width == pytest.approx(third.width) and second.upper_method == "search"
    assert seconds < 11 and not second.notes and not third.notes


def test_a_postponed_method_begins_again_if_the_one_before_it_gives_nothing(cache):
    class Declining(scripted(1.0, promise=USUALLY)):
        def improve(self, turn):
            self.finished = turn.remaining > 0.03
            return iter(())

    leader = cache.needing("leader", 11, scripted(falling(0.1, 0.5)))
    result, seconds = cache.race({"boundary": Declining, "truncation": leader})
    assert result.width < 0.1 and seconds < 14 and "put off" not in result.notes[-1]


def test_a_method_that_has_scored_stays_ahead_of_a_postponed_one(cache):
    class Spent(scripted(1e-5)):
        def improve(self, turn):
            yield from super().improve(turn)
            self.forecast = lambda _: Forecast(promise=SOMETIMES)

    leader = cache.needing("leader", 11, scripted(falling(0.1, 0.5)))
    result, _ = cache.race({"boundary": Spent, "truncation": leader})
    assert result.upper_method == "boundary" and not cache.compiled


def test_a_stopgap_postpones_nobody(cache):
    stopgap = type("Stopgap", (scripted(falling(1.0, 0.1)),), {"is_stopgap": True})
    leader = cache.needing("leader", 11, scripted(falling(0.1, 0.5)))
    assert cache.race({"search": stopgap, "truncation": leader})[0].upper_method == "truncation"


def test_quick_compiling_costs_a_run_nothing(cache):
    outsider = cache.needing("small", 2, scripted(falling(0.01, 0.5), promise=SOMETIMES))
    result, _ = cache.race({"truncation": scripted(falling(0.1, 0.5)), "search": outsider})
    assert result.upper_method == "search" and result.seconds > 9 and not result.notes


@pytest.mark.parametrize("why", ["width", "methods", "environment"])
def test_a_run_that_is_asked_for_more_compiles_everything(cache, why, monkeypatch):
    if why == "environment":
        monkeypatch.setenv(first_run.COMPILE_ALL, "1")
    options = {"width": {"width": 1e-9}, "methods": {"methods": list(field(cache))}}.get(why, {})
    result, _ = cache.race(field(cache), **options)
    assert result.upper_method == "search" and result.seconds > 9 and not result.notes


@pytest.mark.parametrize("name", ahead.WARM_UPS)
def test_a_rehearsal_compiles_the_kernel_that_a_real_run_uses(name):
    kernel = loaded(":".join(ahead.WARM_UPS[name][1].rsplit(".", 1)))
    result = certify.log_z(model := families.potts((3, 3), 3, 1.0), methods=name, size=3)
    certify.verify(model, result.certificate)
    used = list(kernel.signatures)
    ahead.warm_up(name)
    assert used and kernel.signatures == used


def test_the_second_process_is_gone_after_a_run_that_fails(monkeypatch):
    monkeypatch.delenv(first_run.COMPILE_ALL)
    model, before = families.lattice((8, 8), 0.3, 0.1), set(psutil.Process().children())
    with pytest.raises(KeyError), first_run.first_run(model, Limits(threads=2), may_hurry=True) as run:
        run.ahead.start()
        run.ahead.start()
        (child,) = set(psutil.Process().children()) - before
        raise KeyError
    assert not child.is_running()
