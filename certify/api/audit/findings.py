"""What an audit returns."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from enum import StrEnum
from typing import Any

from certify.api.log_z.result import LogZResult
from certify.api.marginals.run import MarginalsResult
from certify.api.results import Result, at_risk
from certify.check.core.interval import Interval
from solvers.display import Displayed


class Verdict(StrEnum):
    PROVEN = "proven"
    REFUTED = "refuted"
    UNDECIDED = "undecided"


class Kind(StrEnum):
    WITHIN_TOLERANCE = "within-tolerance"
    FAR_FROM_TRUTH = "far-from-truth"
    UNDECIDED = "undecided"
    UNDEFINED = "marginals-undefined"
    NOT_A_DISTRIBUTION = "not-a-distribution"
    FIXED_POINT = "fixed-point"
    NOT_A_FIXED_POINT = "not-a-fixed-point"
    BELOW_BETHE_OPTIMUM = "below-bethe-optimum"
    LIKELY_SLIP = "likely-slip"
    IMPOSSIBLE = "impossible-samples"
    UNLIKELY = "unlikely-samples"
    NOT_REFUTED = "not-refuted"
    DEPENDENT = "dependent-samples"


@dataclass(frozen=True)
class AuditFinding:
    """One thing that an audit found.

    Attributes:
        about: "log_z", "beliefs" or "samples".
        proved: True if it rests on checked bounds; False for a floating-point diagnostic.
        variables: the variables concerned, worst first.
        detail: for a slip, an invalid belief or a test of samples, which one.
        risk: the chance of a false alarm among all the findings on samples, or that of the sampled
            intervals behind another finding; otherwise 0.
    """

    kind: Kind
    about: str
    message: str
    proved: bool
    variables: tuple[int, ...] = ()
    detail: str = ""
    risk: float = 0.0

    def __str__(self) -> str:
        return f"{self.kind}{'' if self.proved else ' (diagnostic)'}: {self.message}"


def verdict_of(findings: Iterable[AuditFinding]) -> Verdict:
    kinds = {finding.kind for finding in findings}
    if kinds & {Kind.FAR_FROM_TRUTH, Kind.UNDEFINED, Kind.IMPOSSIBLE, Kind.UNLIKELY}:
        return Verdict.REFUTED
    return Verdict.UNDECIDED if kinds & {Kind.UNDECIDED, Kind.NOT_REFUTED} else Verdict.PROVEN


@dataclass(frozen=True)
class Energies:
    """The samples' mean and variance of the energy, and proved intervals on the model's.

    If the samples are thermal at some inverse temperature, it is in `beta`. It is None for a model at β = 0.
    """

    mean: float
    variance: float
    model_mean: Interval
    model_variance: Interval
    beta: Interval | None
    model_beta: float

    def to_dict(self) -> dict[str, Any]:
        return {
            name: {"lower": part.lower, "upper": part.upper} if isinstance(part, Interval) else part
            for name, part in vars(self).items()
        }


@dataclass(frozen=True)
class SampleTests(Result):
    """What samples were held to. Independent true ones are refuted with a chance of at most `false_alarm`."""

    count: int
    false_alarm: float
    energies: Energies | None = None
    marginals: MarginalsResult | None = None
    keys_shown = "count false_alarm energies"


@dataclass(frozen=True, repr=False)
class Audit(Result, Displayed, view="certify.present.views.verdicts:audit"):
    """Proven: every claimed number is within the tolerance of the truth. Refuted: at least one is not.

    `log_z` and `marginals` are the intervals behind the verdict, with their certificates. Samples can
    be refuted and never proven; `samples` has what they were held to. `risk` bounds the chance that any
    of those intervals is wrong, and is 0 if all are proved.
    """

    verdict: Verdict
    tolerance: float
    findings: tuple[AuditFinding, ...]
    log_z: LogZResult | None
    marginals: MarginalsResult | None
    notes: tuple[str, ...]
    samples: SampleTests | None = None
    risk: float = 0.0
    keys_shown = "verdict tolerance risk samples notes"

    @property
    def title(self) -> str:
        tolerance = f"at tolerance {self.tolerance:g}{at_risk(self.risk)}"
        if self.samples is None:
            return f"{self.verdict} {tolerance}"
        numbers = any(finding.about != "samples" for finding in self.findings)
        risk = f"with a false-alarm risk of {self.samples.false_alarm:g} for independent samples"
        return f"{self.verdict} {tolerance}, {risk}" if numbers else f"{self.verdict}, {risk}"

    def __bool__(self) -> bool:
        return self.verdict is Verdict.PROVEN

    def __str__(self) -> str:
        lines = [
            self.title,
            *(f"- {finding}" for finding in self.findings),
        ]
        return "\n".join([*lines, *(f"note: {note}" for note in self.notes)])

    __repr__ = __str__

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {
            "findings": [asdict(finding) for finding in self.findings],
            "log_z": self.log_z and {"lower": self.log_z.lower, "upper": self.log_z.upper},
        }
