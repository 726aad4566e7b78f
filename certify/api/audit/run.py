"""`certify.audit`."""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from certify.api.audit.findings import Audit, AuditFinding, Kind, verdict_of
from certify.api.audit.fixed_point import fixed_point_findings
from certify.api.audit.inputs import claims_of
from certify.api.audit.samples.run import SampleAudit, require_false_alarm
from certify.api.audit.slips import belief_slips, log_z_slips
from certify.api.audit.truth import invalid_beliefs, judge_beliefs, judge_log_z, narrowed_until_decided
from certify.api.likelihood.observations import Layout
from certify.api.log_z import run as portfolio
from certify.api.log_z.result import LogZResult
from certify.api.marginals.run import MarginalsResult, UndefinedMarginals, marginals
from certify.api.options import Evidence, checked_risk, observing, require_tolerance, share_of
from certify.api.results import risk_taken
from certify.check.core.limits import Limits
from certify.generate.interrupts import until_stopped
from solvers.errors import InputError
from solvers.formats.claims import Claims
from solvers.message_passing import Estimate, belief_propagation
from solvers.models import Model
from solvers.models.names import Index
from solvers.numerics.arrays import offsets_of
from solvers.options import checked_seed
from solvers.wording import counted

DEFAULT_TOLERANCE = 1e-3
DEFAULT_FALSE_ALARM = 1e-6
_SHARE_FOR_THE_VERDICT = 0.85
_LONGEST_DIAGNOSTIC = 5.0


def audit(
    model: Model,
    *,
    evidence: Evidence = None,
    beliefs: Any = None,
    log_z: Any = None,
    samples: Any = None,
    tolerance: float = DEFAULT_TOLERANCE,
    risk: float | None = None,
    false_alarm: float = DEFAULT_FALSE_ALARM,
    time: float = 10.0,
    memory: int | str | None = None,
    seed: int | None = 0,
    threads: int | None = None,
    block: str | None = None,
    decimal: str | None = None,
    columns: Sequence[Any] | None = None,
    header: bool | None = None,
    indices: bool | None = None,
    counts: Any = None,
    data_comments: str | None = None,
) -> Audit:
    """Decide whether claimed numbers are within an absolute tolerance of the truth, and test samples.

    With no `beliefs`, `log_z` or `samples`, it runs belief propagation and audits both of its answers.

    The intervals are narrowed only until the verdict is settled.

    Samples may also be the result of `certify.sample` or `solvers.gibbs`. They may leave out observed
    variables. Any other variable that some row lacks is not tested, and then neither are the energies. All
    pairs are tested if the model has at most 2¹⁶ states, and otherwise those that share a factor. Beyond
    20,000 joint states, the seed picks some.

    Args:
        evidence: observed states, as `{variable: state}` or a file.
        beliefs: a row of probabilities for each variable, a dict of such rows for some variables, a solver's
            estimate, or the path of a `.MAR`, Merlin, libDAI or CSV file.
        log_z: a natural log, or the path of a `.PR` or Merlin file. As text, its digits are allowed for.
            A file or estimate in `beliefs` brings its own log Z along, unless this is given or is False.
        samples: a path, array, frame or dimod SampleSet, with a row a sample. They are taken to be
            independent. They can be refuted and never proven, and `tolerance` does not apply to them.
            Reading them does not count against `time`.
        risk: allow this chance of a wrong verdict on `beliefs` and `log_z`, so that draws may decide where a
            proof cannot. The result's `risk` is 0 if proofs sufficed.
        false_alarm: the most that the chance of refuting true samples may be, over all the tests.
        columns, header, indices, counts, data_comments: how to read `samples`, as for `log_likelihood`.
        block: which of several sets of marginals in a libDAI file.
        decimal: "point" or "comma", where a CSV file leaves it open.

    >>> import certify
    >>> print(certify.audit(certify.FactorGraph([2], [([0], [1, 3])]), beliefs=[[0.25, 0.75]]).verdict)
    proven
    """
    model = observing(model, evidence)
    seed = checked_seed(seed)
    require_tolerance(tolerance)
    require_false_alarm(false_alarm)
    risk = checked_risk(risk)
    layout, tallied = Layout(columns, header, indices, counts, data_comments), None
    if samples is not None:
        cores = Limits.of(time, memory, threads).threads
        tallied = SampleAudit(model, samples, layout, float(false_alarm), seed, cores)
    elif any(option is not None for option in layout):
        raise InputError("columns, header, indices, counts and data_comments apply only to samples")
    limits, notes = Limits.of(time, memory, threads), tallied.notes if tallied else []
    unclaimed = beliefs is None and (log_z is None or log_z is False)

    @cache
    def our_run() -> Estimate:
        return belief_propagation(
            model, time=max(min(limits.remaining / 5, 60), 1e-3), threads=limits.threads
        )

    if unclaimed and not tallied:
        beliefs = our_run()
        state = "converged" if beliefs.converged else f"stopped without converging ({beliefs.stop.value})"
        notes.append(
            f"audited belief propagation, which {state} after {counted(beliefs.iterations, 'sweep')}"
        )
    claims = Claims() if unclaimed and tallied else claims_of(model, beliefs, log_z, block, decimal)
    share = limits if unclaimed else limits.within(limits.remaining / 2)
    tests, on_samples = tallied.judge(share) if tallied else (None, [])
    for_verdict = limits.within(_SHARE_FOR_THE_VERDICT * limits.remaining)
    each = share_of(risk, 1 + (claims.beliefs is not None and claims.log_z is not None))
    boxes, findings = _on_beliefs(model, claims, tolerance, seed, each, for_verdict)
    interval = None
    if claims.log_z is not None:
        prove, judge = (
            partial(portfolio.log_z, model),
            partial(judge_log_z, claims.log_z, tolerance=tolerance),
        )
        interval, finding = narrowed_until_decided(prove, judge, tolerance, for_verdict, seed, each)
        findings.append(finding)
    with until_stopped(limits):
        _diagnose(
            model, claims, findings, interval, boxes, our_run, tolerance, limits.within(_LONGEST_DIAGNOSTIC)
        )
    findings += on_samples
    notes += claims.notes
    risk = risk_taken(risk, interval, boxes)
    return Audit(verdict_of(findings), tolerance, tuple(findings), interval, boxes, tuple(notes), tests, risk)


def _on_beliefs(
    model: Model, claims: Claims, tolerance: float, seed: int, risk: float, limits: Limits
) -> tuple[MarginalsResult | None, list[AuditFinding]]:
    if claims.beliefs is None or claims.stated is None or not claims.stated.any():
        return None, []
    offsets = offsets_of(model.cardinalities)
    findings = invalid_beliefs(model, claims.beliefs, claims.stated, offsets)
    variables = None if claims.stated.all() else list(map(Index, np.flatnonzero(claims.stated[offsets[:-1]])))
    prove = partial(marginals, model, variables=variables)
    judge = partial(judge_beliefs, model, claims.beliefs, claims.stated, tolerance=tolerance)
    try:
        share = limits if claims.log_z is None else limits.within(limits.remaining / 2)
        boxes, finding = narrowed_until_decided(prove, judge, tolerance, share, seed, risk)
    except UndefinedMarginals as error:
        return None, [*findings, AuditFinding(Kind.UNDEFINED, "beliefs", str(error), True)]
    return boxes, [*findings, finding]


def _diagnose(
    model: Model,
    claims: Claims,
    findings: list[AuditFinding],
    interval: LogZResult | None,
    boxes: MarginalsResult | None,
    our_run: Any,
    tolerance: float,
    limits: Limits,
) -> None:
    """Append the findings that do not bear on the verdict, for as long as time lasts."""
    wrong = {finding.about for finding in findings if finding.kind is Kind.FAR_FROM_TRUTH}
    valid = not any(finding.kind is Kind.NOT_A_DISTRIBUTION for finding in findings)
    if "log_z" in wrong and claims.log_z and interval:
        findings += log_z_slips(
            model, claims.log_z, interval, our_run(), tolerance, limits.within(limits.remaining / 3)
        )
    if boxes is None or claims.beliefs is None or claims.stated is None:
        return
    if valid and claims.stated.all():
        limits.require_time()
        findings += fixed_point_findings(
            model, claims.beliefs, our_run(), tolerance, limits.within(limits.remaining / 2)
        )
    # Being an honest fixed point already explains an error.
    if "beliefs" in wrong and not any(finding.kind is Kind.FIXED_POINT for finding in findings):
        findings += belief_slips(model, claims.beliefs, claims.stated, boxes, tolerance, limits)
