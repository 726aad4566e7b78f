"""`certify.moments`."""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from certify.api.log_z.run import known_names, require_options
from certify.api.moments.probes import Tilting, concluded
from certify.api.moments.result import MomentsResult
from certify.api.moments.terms import observable_of
from certify.api.options import Evidence, checked_risk, observing
from certify.api.results import Stop
from certify.check.core.limits import Limits, clock
from certify.generate.moments.distances import Scales
from solvers.errors import InputError
from solvers.models import Model
from solvers.numerics.clock import start_up
from solvers.options import checked_seed

# The rest of the time replays the untilted model's proof on its tilts, or searches where that fails.
_CENTRE_SHARE = 0.4
_ORDER, _ORDER_FOR_A_WIDTH = 3, 2
# No variance is bounded from below by wider intervals on log Z.
_WIDEST_PROBE = 0.03
_MOST_AIMS = 3


class UndefinedMoments(InputError):
    """Z = 0, so there is no distribution to take a mean over."""


def moments(
    model: Model,
    of: Any = "energy",
    *,
    evidence: Evidence = None,
    time: float = 10.0,
    width: float | None = None,
    risk: float | None = None,
    memory: int | str | None = None,
    methods: str | Iterable[str] | None = None,
    size: int | None = None,
    seed: int | None = 0,
    threads: int | None = None,
) -> MomentsResult:
    """Prove intervals that hold the mean and the variance of a sum of terms. Ctrl-C returns the best so far.

    All sums are totals. `of` is one of:

    - "energy": minus the log weight, offset included, without the β of `read` or `scaled`. It is refused at β
      = 0, where the model no longer holds it.
    - "magnetisation": Σx, with state 0 as −1 and state 1 as +1, also in a 0/1 convention.
    - "count": the number of variables that are true, which is the state called 1, yes or the like, or the
      second of two without names.
    - `["cough", "rash"]`: 1 for each of these that is true.
    - `{"cough": "yes", "fever": "high"}`: 1 for each that is in its state. A single value is never a weight.
    - `{"fever": [0, 1, 3]}` or `{"fever": {"high": 3}}`: a value for each state.
    - `[({"cough": "yes", "fever": "high"}, 2.5)]`: that weight where all these states hold, or 1 if none is
      given.
    - `[(["cough", "fever"], table)]`: a value for each joint state, laid out as a factor's table.
    - a model on the same variables: its log weight.

    A list may mix its kinds of term, and so may a dict.

    Args:
        evidence: observed states, as `{variable: state}` or a file.
        time: seconds of wall time for search and check together.
        width: stop as soon as both intervals are this narrow.
        risk: allow a chance this small that any interval is wrong, and narrow them by random draws.
        memory, methods, size, seed: as for `certify.log_z`, in each run of it.

    Raises:
        UndefinedMoments: no state has positive weight.

    >>> import certify
    >>> coins = certify.FactorGraph([2, 2], [([0], [1, 3]), ([1], [1, 1])])
    >>> heads = certify.moments(coins, of=[0, 1])
    >>> 1.25 in heads.mean, 0.4375 in heads.variance
    (True, True)
    """
    model = observing(model, evidence)
    seed = checked_seed(seed)
    limits, start = Limits.of(time, memory, threads), clock()
    names = None if methods is None else known_names(methods)
    require_options(width, size, seed, None if names is None else len(names))
    observable = observable_of(model, of)
    if chance := checked_risk(risk):
        with start_up():
            from certify.api.sampling.moments import sampled_moments

        asked: dict[str, Any] = {
            "width": width,
            "methods": names,
            "size": size,
            "seed": seed,
            "threads": threads,
        }
        prove = partial(moments, model, observable, **asked)
        return sampled_moments(prove, model, chance, limits, asked)
    options = {"memory": memory, "methods": names, "size": size, "seed": seed}
    aim = _probe_width(width, Scales.of(observable).variance) if width else None
    results: list[MomentsResult] = []
    while True:
        tilting = Tilting(model, limits, _CENTRE_SHARE * limits.remaining, width=aim, **options)
        if tilting.centre.bound.interval.upper == -math.inf:
            raise UndefinedMoments("Z = 0: no state has positive weight, so there is no mean or variance")
        search = tilting.search(observable, limits.remaining, _ORDER_FOR_A_WIDTH if aim else _ORDER)
        proved, certificate = concluded(search)
        reached, seconds = max(proved.mean.width, proved.variance.width), clock() - start
        narrow, exact = width is not None and reached <= width, search.exact and bool(search.probes)
        results.append(
            MomentsResult.of(
                proved,
                certificate=certificate,
                distances=tuple(sorted(search.probes)),
                seconds=seconds,
                stop=Stop.after(limits, seconds, exact=exact and not narrow, narrow=narrow),
                notes=tuple(tilting.notes),
            )
        )
        if narrow or not (width and aim) or size is not None or limits.remaining < seconds:
            return replace(min(results, key=lambda one: one.width), seconds=seconds, stop=results[-1].stop)
        # The aim rested on a guess at the variance. The last try has none, and takes all that there is.
        aim = None if exact or len(results) == _MOST_AIMS else aim * min(width / reached, 0.5) ** 2 / 2


def _probe_width(width: float, variance: float) -> float:
    """A width w on log Z gives the mean to sqrt(8w·variance), and the variance to 3·sqrt(w) of itself."""
    return min(min(width / math.sqrt(8 * variance), width / variance / 3, 1.0) ** 2, _WIDEST_PROBE)
