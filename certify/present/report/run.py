"""`certify.report`."""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from certify.api.audit.findings import Audit, AuditFinding, Kind, verdict_of
from certify.api.audit.run import DEFAULT_TOLERANCE
from certify.api.audit.truth import judge_beliefs, judge_log_z, judged
from certify.api.log_z.result import LogZResult
from certify.api.marginals.run import MarginalsResult
from certify.api.options import Evidence, checked_risk, observing, require_tolerance, share_of
from certify.api.results import risk_taken
from certify.api.source import Source
from certify.check.core.limits import Limits, clock
from certify.generate.interrupts import uninterrupted
from certify.present.report.result import Report, is_json
from certify.present.report.work import Work, size_of
from solvers.errors import InputError
from solvers.formats.claims import Numbers
from solvers.message_passing import Ending, Estimate
from solvers.models import Model
from solvers.options import checked_seed
from solvers.output import require_outputs
from solvers.wording import counted

_SECONDS_TO_DRAW = 1.0
# To pack the certificates, for each variable and each coupling.
_SECONDS_TO_PACK = 2e-7


def report(
    model: Model,
    output: str | os.PathLike[str] | None = None,
    *,
    evidence: Evidence = None,
    time: float = 10.0,
    tolerance: float = DEFAULT_TOLERANCE,
    risk: float | None = None,
    memory: int | str | None = None,
    seed: int | None = 0,
    threads: int | None = None,
    progress: Callable[[str], object] | None = None,
) -> Report:
    """Prove what the time allows about a model, and write it up. Ctrl-C gives a report of what there is.

    A model whose variables have names leads with its probabilities, and any other with log Z. What leads gets
    41% of the time and the other 18%, and unused time passes on. A part that cannot fit is left out with a
    note, and so is an interval on a probability that is wider than 0.9. Drawing takes about a second, so a
    `time` under 2 s can be overrun.

    Past 10,000 variables, the marginals are those of 1,000 evenly spaced ones, and the audit can refute BP
    but not prove it. The page shows up to 3,000 states, and a variable's 8 likeliest; the JSON has them all.
    It names the model's files and variables, but not your folders.

    Args:
        model: if it comes straight from `certify.read`, the report states the command that verifies it.
        output: where to write the page, or the JSON if the name ends in ".json".
        evidence: observed states, as `{variable: state}` or a file.
        time: seconds of wall time for proving and writing; compiling kernels does not count.
        tolerance: the absolute error that the audit allows belief propagation.
        risk: allow this chance that any interval is wrong, and narrow them by random draws.
        progress: called with a line of text as the work goes on.

    >>> import certify
    >>> math.log(4) in certify.report(certify.FactorGraph([2], [([0], [1, 3])])).log_z
    True
    """
    given, model = model, observing(model, evidence)
    seed = checked_seed(seed)
    start, limits = clock(), Limits.of(time, memory, threads)
    if limits.deadline == math.inf:
        raise InputError("a report needs a finite time, to share among its parts")
    require_tolerance(tolerance)
    risk = checked_risk(risk)
    origin = given.origin
    files = (origin.path, origin.options["evidence"], origin.options["fields"]) if origin else ()
    inputs: list[Path | None] = [
        Path(file) for file in (*files, evidence) if isinstance(file, str | os.PathLike)
    ]
    require_outputs([None if output is None else Path(output)], inputs)
    draws = output is not None and not is_json(output)
    # Where drawing alone would use up the time, overrunning beats an empty report.
    seconds = max(limits.remaining - draws * _SECONDS_TO_DRAW - size_of(model) * _SECONDS_TO_PACK, time / 3)
    work = Work(
        model,
        replace(limits, deadline=clock() + seconds),
        seed,
        progress or (lambda _: None),
        share_of(risk, 2),
    )
    interval = work.run(tolerance)
    with uninterrupted():
        bp, risk = work.estimates.get("BP"), risk_taken(risk, interval, work.marginals)
        audit = audit_of(bp, interval, work.marginals, work.diagnostics, float(tolerance)) if bp else None
        result = Report(
            model=model,
            source=Source.of(*model.origin) if model.origin else Source(),
            name=Path(origin.path).name if origin else None,
            log_z=interval,
            estimates=work.estimates,
            regimes=tuple(work.regimes),
            convergence=work.convergence,
            marginals=work.marginals,
            audit=None if audit is None else replace(audit, risk=risk),
            settings={"time": float(time), "memory": memory, "seed": int(seed), "threads": limits.threads},
            seconds=clock() - start,
            interrupted=limits.interrupted.is_set(),
            notes=work.notes,
            risk=risk,
        )
        if output is not None:
            result.save(output)
    return result


def audit_of(
    bp: Estimate,
    log_z: LogZResult,
    marginals: MarginalsResult | None,
    diagnostics: Sequence[AuditFinding],
    tolerance: float,
) -> Audit:
    model, findings = (
        bp.model,
        [judged(partial(judge_log_z, Numbers.exact(bp.log_z), tolerance=tolerance), log_z)],
    )
    if bp.stop is not Ending.CONTRADICTION and model.variable_count:
        if log_z.upper == -np.inf:
            findings.append(AuditFinding(Kind.UNDEFINED, "beliefs", "Z = 0, so there are no marginals", True))
        elif marginals is None:
            findings.append(AuditFinding(Kind.UNDECIDED, "beliefs", "no marginals were proved", True))
        else:
            asked = np.bincount(marginals.variables, minlength=model.variable_count) > 0
            stated, beliefs = np.repeat(asked, model.cardinalities), Numbers.exact(bp.flat_marginals)
            findings.append(
                judged(partial(judge_beliefs, model, beliefs, stated, tolerance=tolerance), marginals)
            )
            if not asked.all() and findings[-1].kind is Kind.WITHIN_TOLERANCE:
                rest = counted(np.count_nonzero(~asked), "variable was", "variables were")
                others = f"the other {rest} not examined"
                findings.append(AuditFinding(Kind.UNDECIDED, "beliefs", others, True))
    return Audit(verdict_of(findings), tolerance, (*findings, *diagnostics), log_z, marginals, ())
