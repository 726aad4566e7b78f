"""The search for moments: bound log Z of tilted models, a pair at a time, at distances that it learns."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from certify.check.core.errors import LimitReached, Rejected
from certify.check.core.frame import Node
from certify.check.core.interval import Interval
from certify.check.core.limits import Limits, clock
from certify.check.core.witness import Proof, Witness
from certify.check.log_z.statement import Bound, replay
from certify.check.moments.observable import is_mirrored, tilted
from certify.check.moments.statement import RULES, MomentBounds, Observed, gathered
from certify.check.moments.stencils import secant_mean
from certify.generate.moments.distances import Scales, TiltPair, is_scouting, term_variances, wanted_distances
from solvers.models import Model

# Beyond those that the stencil needs, this many pairs may go to finding the right distance.
_SPARE_PAIRS = 2
# Shares of the time left: for a pair that only scouts, and for one after which another is wanted.
_SCOUTING_SHARE, _MAIN_SHARE = 0.18, 0.7
# A pair is not begun with less than this share of the whole time.
_LEAST_SHARE = 0.04
# A replay takes about this share of the time of the search that found the proof, if exact and if not.
_EXACT_REPLAY_SHARE, _REPLAY_SHARE = 0.7, 0.5
# A replayed proof still suits the model if its interval is at most this many times wider: likewise.
_STILL_EXACT, _STILL_GOOD = 16.0, 1.4
# A tilt that is this small beside the log weight leaves the same methods in the lead.
_ALIKE = 0.25


class Probe(NamedTuple):
    """A bound on log Z with room for any replay, and what it took.

    Attributes:
        exact: only rounding is left in it.
        hurried: its search ran out of time.
    """

    bound: Bound
    seconds: float
    exact: bool
    hurried: bool = False


@dataclass
class Template:
    """A proof to try on the next model before any search. Its choices seldom depend much on the numbers."""

    proof: Proof
    exact: bool
    widest: float
    seconds: float

    @classmethod
    def of(cls, probe: Probe) -> "Template":
        interval, proof = probe.bound
        growth, share = (_STILL_EXACT, _EXACT_REPLAY_SHARE) if probe.exact else (_STILL_GOOD, _REPLAY_SHARE)
        return cls(proof, probe.exact, growth * interval.width, share * probe.seconds)

    def replayed(self, model: Model, limits: Limits) -> Probe | None:
        began = clock()
        try:
            # On a model that it does not suit, a proof may be valid and yet far slower.
            claim = replay(model, self.proof, limits.within(1 + 5 * self.seconds)).interval.claimable()
        except (Rejected, LimitReached):
            return None
        self.seconds = clock() - began
        exact = self.exact and claim.width <= self.widest + _STILL_EXACT * model.slack
        return Probe(Bound(Interval(claim.lower, claim.upper), self.proof), self.seconds, exact)

    def serves(self, probe: Probe, seconds: float) -> bool:
        """Whether a search of that length is unlikely to beat this replay. A tilt may simply be harder."""
        too_short = not self.exact and seconds * _REPLAY_SHARE < probe.seconds
        return probe.exact or _width(probe) <= self.widest * (_STILL_EXACT if too_short else 1)


# Bounds a model's log Z in so many seconds. The flag says that the model is much like the untilted one.
Prover = Callable[[Model, float, bool], Probe]


class MomentSearch:
    """Holds a certifiable answer from the start. `centre` is about the model without its slack."""

    def __init__(self, subject: Observed, centre: Probe, prove: Prover, limits: Limits) -> None:
        self.subject, self.centre, self.prove, self.limits = subject, centre, prove, limits
        self.stored = RULES.stored(subject)
        self.signs = (1,) if is_mirrored(*self.stored) else (1, -1)
        self.scales = Scales.of(subject.observable)
        self.alike = _ALIKE * math.sqrt(term_variances(subject.model).sum() / self.scales.variance)
        self.probes: dict[float, list[Probe]] = {}
        self.template = Template.of(centre)
        self._cut_short = False

    @property
    def exact(self) -> bool:
        """Whether only rounding is left in every interval on log Z, and there was time for every tilt."""
        probes = self.centre, *(probe for pair in self.probes.values() for probe in pair)
        return not self._cut_short and all(probe.exact for probe in probes)

    def run(self, order: int, enough: float = 0.0) -> None:
        """Probe until a stencil of `order` pairs stands at about the best distances, or time is up.

        An interval on log Z of width `enough` needs no search.
        """
        centre, whole = self.centre.bound.interval, self.limits.remaining
        if centre.lower == -math.inf:
            return
        asked, self._cut_short = order, True
        if self.centre.exact:
            order = next((fewer for fewer in range(order, 0, -1) if self._affords(fewer)), order)
        pairs: list[TiltPair] = []
        width = centre.width
        while len(pairs) < order + _SPARE_PAIRS:
            if not (wanted := wanted_distances(self.scales, centre, pairs, width, order)):
                break
            if self.limits.remaining < _LEAST_SHARE * whole:
                return
            scouting = is_scouting(centre, pairs, wanted[0])
            share = _SCOUTING_SHARE if scouting else _MAIN_SHARE if len(wanted) > 1 else 1.0
            # A far pair must leave the time to replay the near one, unless nothing else comes close to it.
            replaying = self._affords(1 + (scouting and not self.template.exact))
            try:
                probes = self._pair_at(wanted[0], share, self.template if replaying else None, enough)
            except Rejected:  # The tilt would take a log weight past its limit.
                break
            self.probes[wanted[0]] = probes
            hurried = scouting and any(probe.hurried for probe in probes)
            pairs.append(TiltPair.of(wanted[0], centre, [probe.bound.interval for probe in probes], hurried))
            width = pairs[-1].width / (2 if hurried else 1)  # The next pair gets more time.
        self._cut_short = order < asked

    def _affords(self, pairs: int) -> bool:
        return pairs * len(self.signs) * self.template.seconds < self.limits.remaining

    def _pair_at(
        self, distance: float, share: float, template: Template | None, enough: float
    ) -> list[Probe]:
        probes: list[Probe] = []
        slot = self.limits.within(share * self.limits.remaining)
        fair = slot.remaining / len(self.signs)
        for sign in self.signs:
            self.limits.require_time()
            model = tilted(*self.stored, sign * distance)
            probe = template and template.replayed(model, self.limits)
            seconds = min(max(fair, slot.remaining if probes else 0.0), self.limits.remaining)
            if not (template and probe and (_width(probe) <= enough or template.serves(probe, seconds))):
                found = self.prove(model, seconds, distance < self.alike)
                template = Template.of(found)
                self.template = template if found.exact else self.template
                probe = min(found, probe or found, key=_width)
            probes.append(probe)
        return probes

    def best(self) -> tuple[MomentBounds, Proof]:
        """Claimable bounds from the pairs so far, and their proof."""
        distances = sorted(self.probes)
        sides = (self.probes[distance][side] for side in range(len(self.signs)) for distance in distances)
        bounds = [probe.bound for probe in (self.centre, *sides)]
        pivot, mirrored = 0.0, len(self.signs) == 1
        if distances and not mirrored:
            mean = secant_mean(gathered(np.array(distances), [bound.interval for bound in bounds]))
            span = self.stored.observable.span()
            mean = mean.clip(span.lower, span.upper)
            pivot = float(mean.lower + mean.upper) / 2
        witness = Witness(distances=np.array(distances, np.float64), pivot=pivot, mirrored=mirrored)
        found, proof = Node(RULES, self.subject, "tilts", self.limits.unhurried(), witness).conclude(bounds)
        return found.claimable(), proof


def _width(probe: Probe) -> float:
    return probe.bound.interval.width
