"""One random model, one call, one verdict."""

import math
import zlib
from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any
from unittest.mock import patch

import numpy as np
from numpy.random import Generator

import certify
from certify.check.core.certificate import Certificate
from certify.check.core.frame import Rules
from certify.check.core.limits import Limits
from certify.check.log_z.statement import prove
from certify.check.marginals.box import Undefined
from solvers.models import Model
from tests.campaign.judges import judge
from tests.campaign.large_truth import LargeTruth
from tests.campaign.stopping import interrupted_at, modules_in
from tests.campaign.subjects import LARGE_SUBJECTS, SUBJECTS
from tests.campaign.truth import FalseStatement, Truth
from tests.support import reloaded

_INTERRUPTED = 0.15
# An interval wider than this owes its width to more than rounding.
_INEXACT = 1e-6
_EVERY = SUBJECTS | LARGE_SUBJECTS


def drawn(subject: str, seed: int) -> tuple[Truth, Generator]:
    rng, families = np.random.default_rng([zlib.crc32(subject.encode()), seed]), _EVERY[subject].families
    case = families[seed % len(families)](rng)
    return (LargeTruth if subject in LARGE_SUBJECTS else Truth)(case), rng


def answer(subject: str, truth: Truth, rng: Generator) -> tuple[Any, Certificate] | None:
    """None if the call proves that probabilities are undefined."""
    try:
        result = _EVERY[subject].run(truth.case.model, rng)
    except (certify.UndefinedMarginals, certify.UndefinedMoments, Undefined):
        # Without zeros, no evidence is impossible either.
        zeros = any(not entry.is_finite() for _, table in truth.case.terms for entry in table)
        if truth.peak is not None and not (zeros and "marginals/" in subject):
            raise FalseStatement("Z = 0 is claimed") from None
        return None
    return result if isinstance(result, tuple) else (result, result.certificate)


def trial(subject: str, seed: int) -> Iterator[str]:
    """Yield the labels under which the trial is counted. Any exception is a failure."""
    truth, rng = drawn(subject, seed)
    interrupt, last_call = (
        rng.random() < _INTERRUPTED and "rule" not in subject,
        4 if subject in LARGE_SUBJECTS else 3.2,
    )
    try:
        with interrupted_at(int(10 ** rng.uniform(1.7, last_call))) if interrupt else nullcontext():
            answered = answer(subject, truth, rng)
    except KeyboardInterrupt:
        if not interrupt:
            raise
        yield "no answer"  # Before the search starts or after it ends, Ctrl-C is Python's own.
        return
    if answered is None:
        yield "undefined"
        return
    statement, certificate = answered
    yield judge(certificate.statement, statement, truth, certificate.proof)
    for own in getattr(statement, "by_method", {}).values():
        judge("log-z", own, truth, certificate.proof)
    if stop := getattr(statement, "stop", None):
        yield f"stop {stop.name.lower()}"
    yield from ["inexact"] * _is_inexact(certificate.statement, statement, truth.case.model)
    with patch.object(Rules, "rule", autospec=True, side_effect=Rules.rule) as lookups:
        certify.verify(truth.case.model, reloaded(certificate), threads=1)
    yield from {_label(*call.args) for call in lookups.call_args_list}


def _is_inexact(kind: str, statement: Any, model: Model) -> bool:
    """Whether some interval says something, and is wider than rounding would make it."""
    if kind == "marginals":
        widths = statement.box.upper - statement.box.lower
        return bool(np.any((widths > _INEXACT) & (widths < 0.99)))
    if kind == "convergence":
        return False
    interval = statement.mean if kind == "moments" else statement
    lower, upper = float(interval.lower), float(interval.upper)
    if kind == "log-z":
        trivial = prove(model, "trivial", Limits()).interval
        return upper - lower > _INEXACT < max(lower - trivial.lower, trivial.upper - upper)
    return _INEXACT < upper - lower < math.inf


def _label(rules: Rules, kind: str) -> str:
    return f"rule {kind} for {rules.about}"


def rule_labels() -> set[str]:
    """One for each rule in any of the checker's tables."""
    values = (value for module in modules_in("certify.check") for value in vars(module).values())
    return {_label(rules, kind) for rules in values if isinstance(rules, Rules) for kind in rules.names}
