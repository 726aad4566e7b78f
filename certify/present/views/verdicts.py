"""The views of audits, likelihoods and comparisons."""

from typing import Any

from certify.api.audit.findings import Audit, AuditFinding, Energies, Kind
from certify.api.likelihood.result import Comparison, Likelihood
from certify.api.results import at_risk
from certify.check.core.interval import format_interval
from certify.present.numbers import at_most, ends
from certify.present.views import log_z, marginals
from solvers.display.drawing import MUTED, draw_ranges, legend_above, say
from solvers.display.markup import card, readable

LONGEST_MESSAGE = 1000


def _basis(finding: AuditFinding) -> str:
    return f"risk {finding.risk:g}" if finding.risk else "proved" if finding.proved else "diagnostic"


def audit_html(audit: Audit) -> str:
    rows = [(f.about, f.kind, _basis(f), readable(f.message, LONGEST_MESSAGE)) for f in audit.findings]
    return card(audit.title, ("about", "finding", "basis", "detail"), rows, audit.notes)


def draw_audit(audit: Audit, ax: Any, beliefs: Any = None) -> None:
    """The intervals behind the verdict, of the worst variables if any are wrong; or errors of `beliefs`."""
    boxes = audit.marginals
    wrong = [
        v
        for f in audit.findings
        if f.kind is Kind.FAR_FROM_TRUTH
        for v in f.variables[: marginals.MOST_NAMED]
    ]
    if boxes is not None and beliefs is not None:
        outcomes = marginals.outcomes_of(boxes, boxes.variables)
        marginals.draw_errors(boxes, outcomes, marginals.flat_beliefs(boxes, beliefs), audit.tolerance, ax)
    elif boxes is not None:
        marginals.draw_intervals(boxes, marginals.outcomes_of(boxes, wrong or boxes.variables), None, ax)
    elif audit.log_z is not None:
        log_z.draw_log_z(audit.log_z, ax)
    elif audit.samples and audit.samples.energies:
        _draw_energies(audit.samples.energies, ax)
    elif audit.samples and (boxes := audit.samples.marginals):
        marginals.draw_intervals(boxes, marginals.outcomes_of(boxes, boxes.variables), None, ax)
    else:
        say(ax, "no interval lies behind the verdict")
    worst = ": the worst variables" if wrong and beliefs is None else ""
    ax.set_title(f"{audit.title}{worst}", pad=22, wrap=True)


def _draw_energies(energies: Energies, ax: Any) -> None:
    """The temperatures that the samples allow, against the model's."""
    found, due, name = energies.beta, energies.model_beta, "inverse temperature β"
    if found is None:
        found, due, name = energies.model_mean, energies.mean, "mean energy"
    ours, theirs = ("samples", "model") if energies.beta else ("model", "samples")
    ax.axvline(due, color=MUTED, linestyle="--", linewidth=1, label=theirs)
    draw_ranges(ax, {ours: (found.lower, found.upper, format_interval(found.lower, found.upper, 4))}, due)
    ax.set_xlabel(name)
    legend_above(ax)


def _sides(result: Likelihood | Comparison) -> dict[str, Likelihood]:
    return (
        {"model": result}
        if isinstance(result, Likelihood)
        else {"first": result.first, "second": result.second}
    )


def likelihood_html(result: Likelihood | Comparison) -> str:
    sides, lines = _sides(result), str(result).splitlines()
    rows = [
        (name, *ends(side.lower, side.upper), at_most(side.width), side.per_row)
        for name, side in sides.items()
    ]
    remarks = {
        name: (f"rows: {side.rows:,}, of which incomplete: {side.incomplete_rows:,}", *side.notes)
        for name, side in sides.items()
    }
    notes = dict.fromkeys(
        note if all(note in others for others in remarks.values()) else f"{name}: {note}"
        for name, own in remarks.items()
        for note in own
    )
    difference = lines[1:2] if isinstance(result, Comparison) else []
    return card(lines[0], ("", "lower", "upper", "width", "per row"), rows, [*difference, *notes])


def draw_likelihood(result: Likelihood | Comparison, ax: Any) -> None:
    """Each model's interval for one row, against what guessing every cell would score."""
    sides = _sides(result)
    means = {name: side.per_row for name, side in sides.items()}
    guess = next(iter(sides.values())).uniform_per_row
    ranges = {
        name: (mean.lower, mean.upper, format_interval(mean.lower, mean.upper, 7))
        for name, mean in means.items()
    }
    ax.axvline(guess, color=MUTED, linestyle="--", linewidth=1, label="all states equally likely")
    draw_ranges(ax, ranges, guess)
    ax.set_xlabel("log-likelihood per row (higher is better)" + at_risk(result.risk))
    legend_above(ax)
    if isinstance(result, Comparison):
        ax.set_title(f"first against second: {result.verdict}", loc="left", fontsize="medium")
