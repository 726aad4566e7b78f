"""Who gets the next turn, and how long it is.

Each worker bids for a *trial*: a turn four times as long as its last, or as long as its forecast asks. The
bid with the fewest seconds for its worth wins. So the cheap and the promising go first, and a slow starter
gets its turn once the others gain more slowly than it promises to.

Most workers begin again at a larger size in each turn, so that only their last turn counts. Once the leaders'
trials have grown to a tenth of their shares, the time left is therefore shared out among them, by worth.
A worker that can finish exactly in the time left takes the leaders' place.
"""

import math
from collections.abc import Callable, Container, Iterator, Sequence
from functools import partial, reduce
from itertools import takewhile
from operator import or_
from typing import Generic, NamedTuple, TypeVar

from certify.check.core.errors import LimitReached, OutOfMemory, OutOfTime
from certify.check.core.limits import Limits, clock
from certify.generate.scheduler.contest import Contest, Entrant
from certify.generate.scheduler.first_run import hurried
from certify.generate.scheduler.worker import USUALLY, Side, Turn

# A first turn takes these seconds, or this share of the time left if that is less.
_FIRST_TURN, _FIRST_SHARE = 0.012, 1 / 300
# Each trial is this multiple of the last, and at least this multiple of the step that is forecast.
_GROWTH, _STEP_MARGIN = 4, 1.1
# A leader's trials end at this share of the time that would fall to it.
_TRIAL_SHARE = 0.1
# A first turn within this share of the time left is worth a try, whatever its promise.
_CHEAP_SHARE = 0.01
# After a trial that takes this share of the time left, there would be no room for a longer turn.
_LAST_CHANCE = 1 / 3
# An exact answer is in sight if it is forecast to need at most this share of its contest's time.
_IN_SIGHT = 0.85
# The other workers then only guard against a wrong forecast, and keep this share of their worth.
_INSURANCE = 0.04
# Such a forecast may be off by this factor, and by as many seconds as a user takes for no time at all.
_FINISH_MARGIN, _MOMENT = 3.0, 0.3
# Even the narrowest contest weighs this much beside the widest.
_LEAST_WEIGHT = 0.05
# Stands in for the time left in a run without a limit, and less than the least is of no use to anyone.
_MOST_SECONDS, _LEAST_SECONDS = 1e9, 1e-4

ContestT = TypeVar("ContestT", bound=Contest)


class Bid(NamedTuple, Generic[ContestT]):
    """A turn that a worker asks for.

    Attributes:
        seconds: the length of the turn.
        least: the shortest that would give anything.
        leads: whether it has a share in the time that is left after the trials.
        to_finish: the seconds to an exact answer, if one is in sight.
    """

    contest: ContestT
    entrant: Entrant
    sides: Side
    worth: float
    seconds: float
    least: float
    leads: bool
    to_finish: float | None = None


class Job(NamedTuple):
    """Work that competes with no other, and gets one turn. `least` is the shortest that is of any use."""

    name: str
    worth: float
    run: Callable[[Turn], object]
    least: float = 0.0


_Claim = TypeVar("_Claim", Bid, Job)


def turns(contests: Sequence[ContestT], limits: Limits) -> Iterator[Bid[ContestT]]:
    """Yield winning bids until time is up or nobody has more to give. Play each before taking the next."""
    whole = limits.within(_MOST_SECONDS)
    while (left := (limits := hurried(whole)).remaining) > _LEAST_SECONDS and (
        bids := _all_bids(contests, limits)
    ):
        leaders = [bid for bid in bids if bid.leads]
        # The seconds for each unit of worth at which the leaders' trials end.
        enough = _TRIAL_SHARE * left / sum(bid.worth for bid in leaders) if leaders else math.inf
        bid = min(bids, key=partial(_rank, enough=enough, cheap=_CHEAP_SHARE * left / len(contests)))
        is_last = bid.seconds > _LAST_CHANCE * left or (bid.leads and bid.seconds > enough * bid.worth)
        if bid.to_finish is not None or not is_last:
            yield bid
            continue
        # The smallest share goes first, so that any time it leaves passes to the largest.
        sharing = sorted(leaders if bid.leads else [*leaders, bid], key=lambda bid: bid.worth)
        for bid, seconds in _shares(sharing, limits):
            if seconds and bid.contest.stake:
                yield bid._replace(seconds=seconds)


def opening(contests: Sequence[ContestT], limits: Limits) -> Iterator[Bid[ContestT]]:
    """The first of `turns`, for as long as they are quick first turns or quick exact answers."""

    def is_quick(bid: Bid) -> bool:
        if bid.to_finish is not None:
            return bid.to_finish <= _MOMENT
        return not bid.entrant.offered and bid.seconds <= min(_MOMENT, _TRIAL_SHARE * limits.remaining)

    return takewhile(is_quick, turns(contests, limits))


def run_jobs(jobs: Sequence[Job], limits: Limits) -> Iterator[tuple[Job, LimitReached]]:
    """Give each job its share, in the order given. Yield those that a limit left out or cut short."""
    for job, seconds in _shares(jobs, limits.within(_MOST_SECONDS)):
        try:
            if not seconds:
                raise OutOfTime("the time was too short")
            job.run(Turn(clock() + seconds, limits))
        except LimitReached as error:
            yield job, error
        except MemoryError:
            yield job, OutOfMemory("the machine ran out of memory")


def _shares(claims: Sequence[_Claim], limits: Limits) -> Iterator[tuple[_Claim, float]]:
    """Each claim's seconds, out of what earlier ones leave, or 0 if it does not fit.

    A claim may take twice its share if it needs that, but not what a weightier one needs to run at all.
    """
    for place, claim in enumerate(claims):
        left = hurried(limits).remaining
        later = [other for other in claims[place + 1 :] if other.least <= left]
        share = left * claim.worth / (claim.worth + sum(other.worth for other in later))
        free = left - sum(other.least for other in later if other.worth > claim.worth)
        seconds = min(max(share, claim.least), 2 * share, free)
        yield claim, seconds if _STEP_MARGIN * seconds >= claim.least else 0.0


def _rank(bid: Bid, enough: float, cheap: float) -> tuple[float, int]:
    """The lowest wins. Exact answers, and then cheap first turns, go before any sharing out."""
    if bid.to_finish is not None:
        return min(bid.to_finish / bid.worth, enough), 0
    price = bid.seconds / bid.worth
    if price > enough and not bid.entrant.offered and bid.seconds <= cheap:
        return enough, 1
    return min(price, enough) if bid.leads else price, 2


def _all_bids(contests: Sequence[Contest], limits: Limits) -> list[Bid]:
    """Widths add up, and each falls as a power of its time, so the best shares go about as their roots."""
    stakes = {contest: stake for contest in contests if (stake := contest.stake)}
    widest = max(filter(math.isfinite, stakes.values()), default=1.0)
    weights = {c: min(max(math.sqrt(stake / widest), _LEAST_WEIGHT), 1.0) for c, stake in stakes.items()}
    total = sum(weights.values())
    return [bid for contest, weight in weights.items() for bid in _bids(contest, weight / total, limits)]


def _bids(contest: Contest, weight: float, limits: Limits) -> Iterator[Bid]:
    """`weight` is the contest's share of the whole."""
    left, forecasts = limits.remaining, contest.take_stock(limits)
    worths = {side: contest.worths(forecasts, side, left) for side in contest.sides}
    ends = {entrant: f.to_finish for entrant, f in forecasts.items() if f.to_finish is not None}
    leaders = {entrant for side in contest.sides for entrant in _leaders(contest, side, worths[side], ends)}
    finisher = min(ends, key=ends.__getitem__, default=None)
    in_sight = finisher is not None and ends[finisher] <= _IN_SIGHT * weight * left
    for entrant, forecast in forecasts.items():
        least = min(_STEP_MARGIN * forecast.seconds, left)
        seconds = max(_GROWTH * entrant.offered, least, min(_FIRST_TURN, _FIRST_SHARE * left))
        if in_sight and entrant is finisher:
            seconds = min(max(seconds, _FINISH_MARGIN * ends[entrant] + _MOMENT), left)
            yield Bid(contest, entrant, Side.BOTH, weight, seconds, ends[entrant], True, ends[entrant])
        elif own := {side: worth for side in contest.sides if (worth := worths[side].get(entrant))}:
            worth = weight * max(own.values()) * (_INSURANCE if in_sight else 1.0)
            leads = entrant in leaders and not in_sight
            yield Bid(contest, entrant, reduce(or_, own), worth, min(seconds, left), least, leads)


def _leaders(
    contest: Contest, side: Side, worths: dict[Entrant, float], finishers: Container[Entrant]
) -> set[Entrant]:
    """Those that share the last of the time on one side. With no score yet, that is the best promise.

    Otherwise it is the leader, a rival whose gains are worth more, and any usual leader yet to score.
    """
    able = [entrant for entrant in worths if entrant not in finishers]
    if (leader := contest.leader(side)) is None:
        return {max(able, key=worths.__getitem__)} if able else set()
    if leader not in able:
        return set()
    best = max((entrant for entrant in able if side in entrant.marks), key=worths.__getitem__)
    return {leader, best, *(e for e in able if side not in e.marks and worths[e] >= USUALLY)}
