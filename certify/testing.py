"""Assertions for validation scripts. Those about the truth need a proof. A failure says what was found."""

from typing import Any

from certify.api.audit.bugs import fixed_point_failure
from certify.api.audit.findings import Audit, Verdict
from certify.api.audit.run import DEFAULT_TOLERANCE, audit
from solvers.errors import InputError
from solvers.models import Model


def assert_log_z(
    model: Model,
    log_z: Any,
    tolerance: float = DEFAULT_TOLERANCE,
    *,
    allow_undecided: bool = False,
    **options: Any,
) -> Audit:
    """Assert that a claimed natural log of Z is within the absolute tolerance of the truth.

    With `allow_undecided`, only a refuted claim fails. Other options, such as `time`, are `certify.audit`'s.
    """
    __tracebackhide__ = True
    return _require(model, allow_undecided, "log_z", log_z, tolerance=tolerance, **options)


def assert_marginals(
    model: Model,
    beliefs: Any,
    tolerance: float = DEFAULT_TOLERANCE,
    *,
    allow_undecided: bool = False,
    **options: Any,
) -> Audit:
    """As `assert_log_z`, for every claimed probability. A log Z that comes with the beliefs is left aside."""
    __tracebackhide__ = True
    return _require(model, allow_undecided, "beliefs", beliefs, log_z=False, tolerance=tolerance, **options)


def assert_fixed_point(
    model: Model, beliefs: Any, tolerance: float = 1e-4, *, log_z: Any = None, **options: Any
) -> None:
    """Assert that beliefs belong to a fixed point of belief propagation, however far from the truth that is.

    It needs beliefs for every variable, and no messages. It passes if they are within the tolerance of our
    own converged run, or if one more update would move no probability by more than that. The fixed point need
    not be stable. A `log_z` must be the beliefs' Bethe value, within the tolerance for each variable. This is
    a test in floating point, and no proof. The options are `time`, `block` and `decimal`, as for
    `certify.audit`.

    A failure gives the variable that moves most, and names the cause if it is one of these bugs:

    - in the update: a message that includes what its recipient sent, max-product, or mean field;
    - in the model: tables transposed, fields left out or counted twice, couplings doubled or halved, or the
      wrong sign;
    - in the output: not normalised, logs, or states in reverse order.

    Otherwise it gives the distance to our own fixed point, which tells a run that stopped early.

    Test on a model with loops, uneven fields and asymmetric tables: without a field, uniform beliefs are a
    fixed point of most wrong updates too. Where two factors share two variables, BP that merges them has
    other fixed points, so merge them in the model as well.
    """
    __tracebackhide__ = True
    if failure := fixed_point_failure(model, beliefs, log_z, tolerance, **options):
        raise AssertionError(f"on this {model!r}, {failure}")


def _require(model: Model, allow_undecided: bool, name: str, claim: Any, **options: Any) -> Audit:
    __tracebackhide__ = True
    if claim is None or claim is False:
        raise InputError(f"{name} is {claim}; there is nothing to check")
    result = audit(model, **{name: claim}, **options)
    if result.verdict is Verdict.REFUTED or (result.verdict is Verdict.UNDECIDED and not allow_undecided):
        raise AssertionError(f"the claim on this {model!r} is {result}")
    return result
