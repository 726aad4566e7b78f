"""One model at one β: bound log Z there, and then the moments of the energy and of the magnetisation."""

import math
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from certify.api.log_z.run import log_z as certified_log_z
from certify.api.moments.probes import Tilting, concluded
from certify.api.moments.run import moments as certified_moments
from certify.api.options import share_of
from certify.api.results import Stated, Stop, risk_taken
from certify.check.core.interval import Interval
from certify.check.core.limits import Limits, clock
from certify.check.moments.observable import Observable, Quantity
from certify.derived.thermodynamics import Bands, bands
from solvers.errors import InputError
from solvers.models import FactorGraph, Model, scaled, to_factor_graph

OBSERVABLES = "energy", "magnetisation"
# Shares of a point's time: for log Z at β, and what the energy leaves for the magnetisation.
_CENTRE_SHARE, _MAGNETISATION_SHARE = 0.35, 0.15
# A field can make an easy model hard. So the magnetisation gets no more time than all else took, or this
# share.
_LEAST_MAGNETISATION_SHARE = 0.1
# Two pairs of tilts are the fewest that bound a variance on both sides.
_ORDER = 2
_SHORTEST_RUN = 1e-4


class PointOptions(NamedTuple):
    """The options that a stored row depends on. `time` is for the whole of a point.

    `of` names the observables, unless all are wanted. `risk` is for the whole sweep. The others are
    options of `certify.log_z`.
    """

    time: float
    width: float | None
    memory: int | None
    methods: tuple[str, ...] | None
    size: int | None
    seed: int
    of: tuple[str, ...] | None = None
    risk: float | None = None

    def __str__(self) -> str:
        shown = self._asdict() | {"methods": self.methods and "+".join(self.methods)}
        shown["of"] = None if self.of is None else "+".join(self.of) or "free-energy"
        return " ".join(f"{name}={value}" for name, value in shown.items() if value is not None)


@dataclass(frozen=True)
class Point(Stated):
    """Proved intervals at one `beta`, which multiplies the log weight w. They are totals, not per variable.

    A quantity that is undefined or not asked for is [-inf, inf]: the free energy at β = 0, the last two
    unless every variable has two states, and the last five unless Z > 0 is proved.

    Attributes:
        delta: the nearest tilt of β.
        log_z: log Σ exp(βw).
        free_energy: −log Z / β.
        energy: the mean of −w.
        entropy: log Z + β · energy, in nats.
        specific_heat: β² times the variance of the energy.
        magnetisation: the mean of M = Σx over ±1 spins, which is 0 without a field.
        susceptibility: β times the variance of M.
    """

    model: str
    beta: float
    log_z: Interval
    free_energy: Interval
    energy: Interval
    entropy: Interval
    specific_heat: Interval
    magnetisation: Interval
    susceptibility: Interval
    variables: int
    delta: float
    seconds: float
    digest: str

    def to_dict(self) -> dict[str, Any]:
        ends = {
            f"{name}_{end}": getattr(getattr(self, name), end)
            for name in Bands._fields
            for end in ("lower", "upper")
        }
        rest = {name: getattr(self, name) for name in ("variables", "delta", "seconds", "digest")}
        return {"model": self.model, "beta": self.beta, **ends, **rest}


@dataclass(frozen=True)
class SampledPoint(Point):
    """A point of a sweep with a risk. Its bands lie within those of `proved`, and `risk` is its own share."""

    risk: float = field()
    proved: Point = field()

    def to_dict(self) -> dict[str, Any]:
        ends = {key: end for key, end in self.proved.to_dict().items() if key.endswith(("_lower", "_upper"))}
        return super().to_dict() | {"risk": self.risk} | {f"proved_{key}": end for key, end in ends.items()}


@dataclass(frozen=True, repr=False)
class PointTask:
    """All that a worker needs, on this machine or another.

    Attributes:
        certified: whether the certificates are wanted.
        centre: the model at β, if they must be for other bits than `scaled` gives.
        risk: this point's share.
    """

    name: str
    model: Model
    beta: float
    settings: PointOptions
    threads: int | None
    certified: bool = False
    centre: Model | None = None
    risk: float = 0.0


def measure(task: PointTask) -> tuple[Point, dict[str, bytes]]:
    """The point and, if they are wanted, the files of its certificates, by what they are about."""
    model, beta, start = task.model, task.beta, clock()
    if beta < 0 and isinstance(model, FactorGraph) and model.has_zeros:
        raise InputError("a negative beta would give the model's zeros an infinite weight")
    here: Model = task.centre or scaled(model, beta)  # type: ignore[type-var]
    options = task.settings._asdict()
    del options["risk"]
    time, observables = options.pop("time"), _observables(task, here, options.pop("of"))
    limits = Limits.of(time, task.settings.memory, task.threads)
    if task.risk:
        return _measure_at_risk(task, here, observables, limits, options | {"threads": task.threads})
    tilting = Tilting(here, limits, _CENTRE_SHARE * time if observables else time, **options)
    log_z, certificate = tilting.log_z()
    certificates, moments, delta = {"log-z": certificate}, {}, 0.0
    for name, observable in observables.items() if log_z.lower > -math.inf else ():
        seconds = limits.remaining
        if len(observables) > 1 and name == "energy":
            seconds -= _MAGNETISATION_SHARE * time
        elif len(observables) > 1:
            seconds = max(clock() - start, _LEAST_MAGNETISATION_SHARE * time)
        search = tilting.search(observable, seconds, _ORDER)
        proved, certificates[name] = concluded(search)
        moments[name] = proved.mean, proved.variance
        delta = min(search.probes, default=0.0) if name == "energy" else delta
    if limits.interrupted.is_set():
        raise KeyboardInterrupt  # A point that was cut short must not be stored as finished.
    files = {name: one.to_bytes() for name, one in certificates.items() if task.certified}
    found, seconds = bands(model, beta, log_z, moments), round(clock() - start, 3)
    return Point(task.name, beta, *found, model.variable_count, delta, seconds, model.digest), files


def _measure_at_risk(
    task: PointTask, here: Model, observables: dict[str, Observable], limits: Limits, options: dict[str, Any]
) -> tuple[Point, dict[str, bytes]]:
    """Log Z and each observable have their own run, with equal shares of the risk and the time left."""
    start, results = clock(), dict[str, Any]()
    runs: dict[str, Any] = {"log-z": partial(certified_log_z, here)}
    runs |= {name: partial(certified_moments, here, observable) for name, observable in observables.items()}
    for left, (name, run) in zip(range(len(runs), 0, -1), runs.items(), strict=True):
        seconds = max(limits.remaining / left, _SHORTEST_RUN)
        results[name] = run(time=seconds, risk=share_of(task.risk, len(runs)), **options)
        if results[name].stop is Stop.INTERRUPTED:
            raise KeyboardInterrupt
        if results["log-z"].lower == -math.inf:
            break
    delta = min(getattr(results.get("energy"), "distances", ()), default=0.0)
    facts = task.model.variable_count, delta, round(clock() - start, 3), task.model.digest

    def fields_of(log_z: Any, *others: Any) -> tuple[Any, ...]:
        pairs = (
            (Interval(one.mean.lower, one.mean.upper), Interval(one.variance.lower, one.variance.upper))
            for one in others
        )
        found = bands(
            task.model,
            task.beta,
            Interval(log_z.lower, log_z.upper),
            dict(zip(observables, pairs, strict=False)),
        )
        return task.name, task.beta, *found, *facts

    proved = Point(*fields_of(*(one.proved for one in results.values())))
    point = SampledPoint(*fields_of(*results.values()), risk_taken(task.risk, *results.values()), proved)  # type: ignore[call-arg]
    return point, {name: one.certificate.to_bytes() for name, one in results.items() if task.certified}


def _observables(task: PointTask, here: Model, names: tuple[str, ...] | None) -> dict[str, Observable]:
    found, wanted = {}, OBSERVABLES if names is None else names
    if "energy" in wanted and task.beta:
        found["energy"] = Observable.energy(here, task.beta)
    elif "energy" in wanted:
        # At β = 0 the model no longer holds its energy, so the certificate lists the terms.
        found["energy"] = Observable(
            Quantity.TERMS, to_factor_graph(Observable.energy(task.model, 1.0).terms)
        )
    if "magnetisation" in wanted and np.all(here.cardinalities == 2):
        found["magnetisation"] = Observable.magnetisation(here)
    return found
