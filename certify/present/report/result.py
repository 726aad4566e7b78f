"""What `certify.report` returns."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from html import escape
from pathlib import Path
from typing import Any

from certify.api.audit.findings import Audit
from certify.api.convergence.run import ConvergenceResult
from certify.api.log_z.result import LogZResult
from certify.api.marginals.run import MarginalsResult
from certify.api.results import at_risk, to_json
from certify.api.source import Source
from certify.generate.interrupts import uninterrupted
from certify.present.report.contents import contents_of
from certify.present.report.page import page_of
from certify.present.report.probabilities import has_names
from certify.present.report.regimes import Regime
from certify.present.views.marginals import summary
from solvers.errors import InputError
from solvers.message_passing import Estimate
from solvers.models import Model
from solvers.output import atomic_write


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """The results behind a report. A part that was left out is None, and `notes` says why.

    Attributes:
        name: that of the file that the model was read from, before any evidence was given.
        estimates: the runs of "BP" and "mean-field". Nothing in them is proved.
        audit: of BP's estimate and beliefs, against `log_z` and `marginals`.
        risk: bounds the chance that any interval is wrong; 0 if all are proved.
    """

    model: Model
    source: Source
    name: str | None
    log_z: LogZResult
    estimates: Mapping[str, Estimate]
    regimes: tuple[Regime, ...]
    convergence: ConvergenceResult | None
    marginals: MarginalsResult | None
    audit: Audit | None
    settings: Mapping[str, Any]
    seconds: float
    interrupted: bool
    notes: tuple[str, ...]
    risk: float = 0.0

    @cached_property
    def _contents(self) -> dict[str, Any]:
        return contents_of(self)

    def to_dict(self) -> dict[str, Any]:
        """Everything that the page shows, under these keys:

        - log Z: `lower`, `upper`, `width` and `per_variable`. `z` is Z itself, if |log Z| < 700.
        - −log Z / β, which is null at β = 0: `free_energy` and `free_energy_per_variable`.
        - each method's bounds, infinite on a side that it does not bound: `by_method`, `lower_method`,
          `upper_method` and `without_bounds`.
        - the search: `history`, `seconds`, `stop` and `outlook`.
        - `marginals`, with BP's beliefs: a row for each of its `variables`.
        - `estimates` of BP and mean field, with proved bounds on their errors, and the `audit` of BP.
        - `convergence`, and `regimes`: no loops, attractive, ferromagnet, Dobrushin, concave mean field, and
          BP converges. Each "holds", "holds but for rounding" on input, "fails" or is "not shown". Its margin
          is a lower bound on the room to spare, and is negative where the condition is missed.
        - `certificates`, each with its `command` and its bytes as `base64`.
        - `reading`, `model`, `run`, `notes` and `version`.
        """
        return dict(self._contents)

    def to_json(self) -> str:
        return to_json(self._contents)

    def to_html(self) -> str:
        return page_of(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page, or the JSON if the name ends in ".json"."""
        with uninterrupted(), atomic_write(path) as stream:
            stream.write((self.to_json() if is_json(path) else self.to_html()).encode())

    def plot(self, ax: Any = None) -> Any:
        """Every method's bounds beside the estimates."""
        return self.log_z.plot(ax, estimates=self.estimates)

    def _repr_html_(self) -> str:
        """In a frame, so that the page's styles and the notebook's stay apart.

        Certificates can run to many megabytes, which a notebook would store, so they are left out.
        """
        style = "width: 100%; height: 40em; border: 0"
        page = escape(page_of(self, downloads=False))
        return f'<iframe title="Report" sandbox="" style="{style}" srcdoc="{page}"></iframe>'

    def __repr__(self) -> str:
        lines = str(self.log_z).splitlines()[:2]
        if self.marginals is not None:
            lines.insert(0 if has_names(self.model) else len(lines), summary(self.marginals))
        holding = [regime.name for regime in self.regimes if regime.outcome == "holds"]
        lines += [f"regimes shown to hold: {', '.join(holding) or 'none'}"] if self.regimes else []
        if self.audit is not None:
            lines.append(
                f"audit of BP: {self.audit.verdict} at tolerance {self.audit.tolerance:g}{at_risk(self.risk)}"
            )
        return "\n".join([*lines, *(f"note: {note}" for note in self.notes)])


def is_json(path: str | os.PathLike[str]) -> bool:
    """Whether the name asks for the JSON and not the page. A name that asks for neither is refused."""
    suffix = Path(path).suffix.lower()
    if suffix not in ("", ".html", ".htm", ".json"):
        raise InputError(f"{path}: a report is .html or .json; for a PDF, print the page from a browser")
    return suffix == ".json"
