"""`certify.most_probable`."""

from certify.api.most_probable.result import MostProbableResult
from certify.api.options import Evidence, observing, require_width
from certify.api.results import Stop
from certify.check.core.certificate import Certificate
from certify.check.core.limits import Limits, clock
from certify.check.core.witness import Witness
from certify.check.log_z.statement import Bound
from certify.check.most_probable.statement import ProvedState, bracket
from certify.generate.most_probable.search import StateSearch
from solvers.models import Model
from solvers.numerics.arrays import Integers, frozen
from solvers.options import checked_seed


def most_probable(
    model: Model,
    *,
    evidence: Evidence = None,
    time: float = 10.0,
    width: float | None = None,
    memory: int | str | None = None,
    seed: int | None = 0,
    threads: int | None = None,
) -> MostProbableResult:
    """Find a heavy state, and prove how near the heaviest it is. Ctrl-C returns the best so far.

    The state's log weight is at least `lower`, and no state's is above `upper`.

    Args:
        evidence: observed states, as `{variable: state}` or a file.
        time: seconds of wall time for search and check together; compiling kernels does not count.
        width: stop as soon as the state is proved this near the best, in log weight.
        memory: working memory, in bytes or as in "500M"; 4G by default.

    >>> import certify, math
    >>> best = certify.most_probable(certify.FactorGraph([2, 3], [((0, 1), [1, 2, 3, 4, 9, 6])]))
    >>> best.state.tolist(), math.log(9) in best
    ([1, 1], True)
    """
    model = observing(model, evidence)
    limits, start = Limits.of(time, memory, threads), clock()
    require_width(width)
    search = StateSearch(model, limits, width, checked_seed(seed))
    search.run()
    proved, certificate = certified(model, search.best[0], search.ceiling)
    narrow, seconds = width is not None and proved.upper - proved.lower <= width, clock() - start
    stop = Stop.after(limits, seconds, exact=search.exact and not narrow, narrow=narrow)
    return MostProbableResult.of(proved, certificate=certificate, seconds=seconds, stop=stop, notes=())


def certified(model: Model, state: Integers | None, ceiling: Bound) -> tuple[ProvedState, Certificate]:
    ends = bracket(model, state, ceiling.interval).claimable()
    claim = Witness(lower=ends.lower, upper=ends.upper, **({} if state is None else {"state": state}))
    proved = ProvedState(model, None if state is None else frozen(state), ends.lower, ends.upper)
    return proved, Certificate(MostProbableResult.statement, model.digest, claim, ceiling.proof)
