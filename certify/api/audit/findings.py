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

    These kinds bear on the verdict:

    - `within-tolerance`, with the largest possible error; `far-from-truth`, with the least; and `undecided`,
      with what might settle it.
    - `marginals-undefined`: Z = 0, so any beliefs are refuted.
    - `impossible-samples`: a sample has weight 0, which refutes at no risk.
    - `unlikely-samples`: the mean energy is wrong (`too-hot`, `too-cold`), or the energies' `spread`, or the
      frequency of a state (`marginals`), or of a pair's joint state or agreement (`correlations`).
    - `not-refuted`: the `energy`, `marginals` or `correlations` of samples met these intervals. Wide ones
      mean a weak test.

    These are diagnostics, and are left out if the time runs short:

    - `not-a-distribution`: `not-a-number`, `negative` or `unnormalised`.
    - `fixed-point`, `not-a-fixed-point`: whether the beliefs belong to any fixed point of BP. It needs
      beliefs for every variable.
    - `below-bethe-optimum`: they are a fixed point, but other beliefs have a higher Bethe value.
    - `likely-slip`: undoing this mistake removes the error. For log Z: `log10`, `ln-for-log10`, `log2`,
      `sign`, `n-ln-2`, `offset`, `per-variable`, `free-energy`, `no-log` or `transposed`. For beliefs:
      `unnormalised`, `logs`, `reversed-states`, `transposed` or `max-marginals`.
    - `dependent-samples`: the energies of successive rows are correlated.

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
    """The samples' `mean` and `variance` of the energy, and proved intervals on the model's.

    Attributes:
        model_mean, model_variance: those intervals.
        beta: the effective inverse temperature, to set against `model_beta`. If the samples follow the model
            at some β, it lies in this interval, but for a quarter of the false-alarm risk. If they follow
            none, it is only where their mean energy fits. Ground states have no upper bound. It is None for a
            model at β = 0.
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

    It is true only when proven, so `assert certify.audit(...)` means what it says. `plot()` draws the
    intervals behind the verdict, of the worst variables if any are wrong. With `beliefs=` it draws their
    errors against the tolerance.

    Attributes:
        verdict: "proven", "refuted" or "undecided". For samples the best is "undecided".
        findings: what was seen, each an `AuditFinding`.
        log_z, marginals: the intervals behind the verdict, with their certificates.
        samples: what samples were held to: their `count`, the `false_alarm`, and their `energies`.
        risk: bounds the chance that any of those intervals is wrong, and is 0 if all are proved.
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
