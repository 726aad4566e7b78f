"""`certify.verify`."""

import os
from pathlib import Path
from typing import Any

from certify.api.options import Evidence, observing
from certify.check.core.certificate import Certificate
from certify.check.core.errors import LimitReached, Rejected
from certify.check.core.limits import Limits
from certify.check.verification import proved_by
from solvers.errors import InputError
from solvers.lazy import loaded
from solvers.models import Model

# The type that shows each statement. None of these modules imports a search.
_SHOWN_AS = {
    "log-z": "log_z.result:LogZ",
    "marginals": "marginals.answers:Marginals",
    "moments": "moments.result:Moments",
    "most-probable": "most_probable.result:MostProbable",
    "mean-field-optimum": "optimum.result:MeanFieldOptimum",
    "bethe-optimum": "optimum.result:BetheOptimum",
    "convergence": "convergence.result:Convergence",
    "sampled-log-z": "log_z.result:SampledLogZ",
    "sampled-marginals": "marginals.answers:SampledMarginals",
    "sampled-moments": "moments.result:SampledMoments",
}


def verify(
    model: Model,
    certificate: Certificate | str | os.PathLike[str],
    *,
    evidence: Evidence = None,
    time: float | None = None,
    memory: int | str | None = None,
    threads: int | None = None,
    reference: bool = False,
) -> Any:
    """Replay a certificate, or the file that holds one, and return the statement that it proves.

    Its attribute `statement` names its kind, `str` gives it in words, rounded outward, and `to_dict` as data.
    It is the claim itself, so it prints the same interval as the run that made it.

    The certificate of a run with a `risk` holds no seed and no sampled interval. So this draws afresh, from
    the operating system's randomness, and returns what it finds at that risk, with the proof as `proved`.
    That interval is as wide as the maker's, but not the same.

    Args:
        evidence: the same as the certificate was made with.
        time: give up after this many seconds.
        reference: replay a certificate about log Z with the slow second checker instead, on one thread.

    Raises:
        Rejected: it is damaged, is for another model, or does not prove its claim.
        LimitReached: the replay needs more than `time` seconds or `memory`.
        InputError: `reference` is set, and the certificate is not about log Z.
    """
    limits = Limits.of(time, memory, threads)
    model = observing(model, evidence)
    if not isinstance(certificate, Certificate | str | os.PathLike):
        raise InputError(f"expected a certificate or a path, not a {type(certificate).__name__}")
    if reference:
        return _by_reference(model, certificate, limits)
    if not isinstance(certificate, Certificate):
        certificate = Certificate.load(certificate, memory=memory)
    proved = proved_by(model, certificate, limits)
    return loaded(f"certify.api.{_SHOWN_AS[certificate.statement]}").of(proved)


def _by_reference(model: Model, certificate: Certificate | str | os.PathLike[str], limits: Limits) -> Any:
    from certify import reference  # Only this path loads Arb.

    if isinstance(certificate, Certificate):
        data = certificate.to_bytes()
    else:
        try:
            limits.require_memory(Path(certificate).stat().st_size)
            data = Path(certificate).read_bytes()
        except OSError as error:
            raise InputError(f"cannot read {certificate}: {error.strerror}") from error
    try:
        claim = reference.check(model, data, time=limits.remaining, memory=limits.memory)
    except reference.NotProved as error:
        raise Rejected(str(error)) from error
    except reference.OverBudget as error:
        raise LimitReached(str(error)) from error
    except reference.OtherStatement as error:
        raise InputError(str(error)) from error
    return loaded(f"certify.api.{_SHOWN_AS['log-z']}")(claim.lower, claim.upper)
