"""A report as plain data. The JSON is this, and the page's text is filled in from it alone."""

import base64
from dataclasses import asdict
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import numpy as np

from certify.api.results import plain
from certify.check.core.enclosure import Enclosure
from certify.derived.verdicts import compare
from certify.generate.log_z.method import DEFAULT_METHODS
from certify.present.numbers import divided, free_energy
from certify.present.views.log_z import method_bounds
from solvers.message_passing import Ending
from solvers.numerics.arrays import Floats
from solvers.numerics.rounding import sum_up

if TYPE_CHECKING:
    from certify.present.report.result import Report

# The certificate of log Z is always held, and each other one up to this size.
MOST_CERTIFICATE_BYTES = 1_500_000
# Z itself is stated where it is well within the range of a float.
_LARGEST_EXPONENT = 700


def contents_of(report: "Report") -> dict[str, Any]:
    interval, model, bounds = report.log_z, report.model, method_bounds(report.log_z)
    return {
        "version": version("certify"),
        "model": {
            "file": report.source.path,
            "options": dict(report.source.options),
            "variables": model.variable_count,
            "evidence": next((note for note in model.reading if note.startswith("evidence ")), None),
            "beta": model.description.beta,
            "slack": model.slack,
            "digest": model.digest,
        },
        "reading": model.reading,
        **interval.to_dict(),
        "risk": report.risk,
        **_derived(report),
        "by_method": {name: {"lower": lower, "upper": upper} for name, (lower, upper) in bounds.items()},
        "without_bounds": [name for name in DEFAULT_METHODS if name not in bounds],
        "estimates": _estimates(report),
        "history": [{"seconds": s.seconds, "lower": s.lower, "upper": s.upper} for s in interval.history],
        "regimes": [asdict(regime) for regime in report.regimes],
        "convergence": plain(report.convergence),
        "marginals": _marginals(report),
        "audit": plain(report.audit),
        "certificates": _certificates(report),
        "run": {**report.settings, "seconds": report.seconds, "interrupted": report.interrupted},
        "notes": [*report.notes, *interval.notes, *(report.marginals.notes if report.marginals else ())],
    }


def _derived(report: "Report") -> dict[str, Any]:
    count, beta = report.model.variable_count, report.model.description.beta
    total = report.log_z.lower, report.log_z.upper
    energy = free_energy(*total, beta) if beta else None
    z = Enclosure(*map(np.array, total)).exp() if max(map(abs, total)) < _LARGEST_EXPONENT else None
    quantities = {
        "z": z and (float(z.lower), float(z.upper)),
        "per_variable": divided(*total, count, count) if count else None,
        "free_energy": energy,
        "free_energy_per_variable": divided(*energy, count, count) if count and energy else None,
    }
    return {
        name: ends and {"lower": ends[0], "upper": ends[1], "width": _difference(ends[1], ends[0])}
        for name, ends in quantities.items()
    }


def _difference(larger: float, smaller: float) -> float:
    return 0.0 if larger == smaller else sum_up(larger, -smaller)


def _estimates(report: "Report") -> dict[str, Any]:
    """`error` bounds the distance from the estimate to log Z."""
    estimates, truth = {}, Enclosure(np.array([report.log_z.lower]), np.array([report.log_z.upper]))
    for name, run in report.estimates.items():
        distance = compare(np.array([run.log_z]), np.zeros(1), truth, 0.0)
        estimates[name] = {
            "log_z": run.log_z,
            "converged": run.converged,
            "stop": run.stop.value,
            "iterations": run.iterations,
            "error": {"lower": float(distance.least[0]), "upper": float(distance.most[0])},
        }
    return estimates


def beliefs_of(report: "Report") -> Floats | None:
    bp = report.estimates.get("BP")
    return None if bp is None or bp.stop is Ending.CONTRADICTION else bp.flat_marginals


def _marginals(report: "Report") -> dict[str, Any] | None:
    if (result := report.marginals) is None:
        return None
    names, beliefs, offsets = report.model.description, beliefs_of(report), result.lower.offsets
    variables = result.variables.tolist()

    def rows(flat: Floats) -> list[list[float]]:
        return [flat[offsets[v] : offsets[v + 1]].tolist() for v in variables]

    return {
        "defined": result.defined,
        "risk": result.risk,
        "methods": result.methods,
        "seconds": result.seconds,
        "stop": plain(result.stop),
        "width": result.width,
        "median_width": float(np.median(result.widths[variables])),
        "variables": variables,
        "variable_names": names.variable_names and [names.variable_names[v] for v in variables],
        "state_names": names.state_names and [names.state_names[v] for v in variables],
        "lower": rows(result.lower.flat),
        "upper": rows(result.upper.flat),
        "beliefs": None if beliefs is None else rows(beliefs),
    }


def _certificates(report: "Report") -> list[dict[str, Any]]:
    proving = (
        report.convergence if report.convergence is not None and report.convergence.largest_scale else None
    )
    results: tuple[Any, ...] = report.log_z, report.marginals, proving
    entries = []
    for result in filter(None, results):
        statement, data = result.certificate.statement, result.certificate.to_bytes()
        held = result is report.log_z or len(data) <= MOST_CERTIFICATE_BYTES
        entries.append(
            {
                "statement": statement,
                "file": report.source.certificate_name(statement),
                "bytes": len(data),
                "command": report.source.verify_command(statement, report.settings["memory"]),
                "base64": base64.b64encode(data).decode() if held else None,
            }
        )
    return entries
