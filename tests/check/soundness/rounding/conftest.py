"""Ways to see an allowance before it is lost in the ends of an interval."""

import math
from types import SimpleNamespace

import numpy as np
import pytest

from certify.check.core.interval import Interval
from certify.check.core.witness import Proof, Witness
from certify.check.marginals import statement as marginal_proofs
from certify.check.marginals.box import Box
from certify.check.marginals.problem import Problem
from tests.check.soundness.rounding.allowances import COARSE, LIMITS


@pytest.fixture
def paid(monkeypatch):
    """The errors by which intervals are widened, in order. An interval's ends are too coarse to show them."""
    errors, between = [], Interval.between

    def noting(lower=-math.inf, upper=math.inf, error=0.0):
        errors.append(error)
        return between(lower, upper, error)

    monkeypatch.setattr(Interval, "between", noting)
    return errors


@pytest.fixture
def paid_in_odds(monkeypatch):
    """As `paid`, for probabilities."""
    errors, widened = [], Box.widened
    monkeypatch.setattr(Box, "widened", lambda box, error: errors.append(error) or widened(box, error))

    def largest(model, kind, **arrays):
        errors.clear()
        marginal_proofs.replay(Problem(model), Proof(kind, Witness(**arrays)), LIMITS)
        return max(errors)

    return largest


@pytest.fixture
def calls(monkeypatch):
    """Watch a function or method: the list gains the `arguments` and the `result` of each call."""

    def watch(owner, name):
        seen, function = [], getattr(owner, name)

        def noting(*arguments, **options):
            seen.append(SimpleNamespace(arguments=arguments, result=function(*arguments, **options)))
            return seen[-1].result

        monkeypatch.setattr(owner, name, noting)
        return seen

    return watch


@pytest.fixture
def summed(calls):
    """Watch a module's `total_error`. Its margin hides a small term, so this gives each call's plain sum."""

    def watch(module):
        seen = calls(module, "total_error")
        return lambda call=-1: math.fsum(np.sum(term) for term in seen[call].arguments)

    return watch


@pytest.fixture
def radii(calls):
    """Watch a module's `enclose`, for the errors that it is given, in order."""

    def watch(module):
        seen = calls(module, "enclose")
        return lambda: [call.arguments[1] for call in seen if len(call.arguments) > 1]

    return watch


@pytest.fixture
def coarsely(monkeypatch):
    """Run with the module's TINY, or the unit of its gamma, at COARSE."""

    def run(module, name, function, *arguments, **options):
        # A first call loads and compiles what it needs, so that no kernel's cache keeps the coarse constant.
        function(*arguments, **options)
        monkeypatch.setattr(module, name, COARSE if name == "TINY" else lambda roundings: roundings * COARSE)
        return function(*arguments, **options)

    return run
