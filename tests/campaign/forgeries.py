"""Altered certificates. Each must be refused, or prove something true."""

import io
import json
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import count
from typing import Any

import numpy as np
from numpy.random import Generator

import certify
from certify.check.bethe import statement as bethe_proofs
from certify.check.bethe.statement import ising_form
from certify.check.core.certificate import Certificate
from certify.check.core.errors import require
from certify.check.core.limits import Limits
from certify.check.core.witness import Proof, Witness
from certify.check.log_z.statement import RULES as log_z_rules
from certify.check.log_z.statement import replay
from certify.check.marginals import statement as marginal_proofs
from certify.check.marginals.nearby import HALVES
from certify.check.marginals.statement import replay_event
from certify.check.mean_field import statement as mean_field_proofs
from certify.check.moments import statement as moment_proofs
from certify.check.moments.observable import Observable
from certify.check.most_probable import statement as ceiling_proofs
from certify.check.verification import STATEMENTS
from solvers.models import Ising, Model, scaled
from tests.campaign.cases import as_stored
from tests.campaign.judges import judge, nodes
from tests.campaign.models import answer, drawn
from tests.campaign.truth import Truth
from tests.support import mutated_proof

FORGERIES_AN_ORIGINAL = 50
_LIMITS: dict[str, Any] = {"time": 0.25, "memory": "100M", "threads": 1}
_KINDS = [
    *log_z_rules.names,
    *marginal_proofs.RULES.names,
    *mean_field_proofs.RULES.names,
    *bethe_proofs.RULES.names,
    *moment_proofs.RULES.names,
    *ceiling_proofs.RULES.names,
    *HALVES.names,
    "chain",
]
_JSON = [
    None,
    True,
    -1,
    0,
    1,
    2**31,
    2**70,
    0.5,
    np.nan,
    "",
    "self",
    "float32",
    "int8",
    [],
    {},
    [[]],
    [0, 2**40],
]


@lru_cache(maxsize=2)
def _original(subject: str, number: int) -> tuple[Truth, Any, Certificate]:
    """An honest answer. A draw that has none, or only the trivial one, gives way to a later one."""
    for attempt in count():
        truth, rng = drawn(subject, number + attempt * 10**9)
        answered = answer(subject, truth, rng)
        if answered and (attempt > 4 or any(node.witness.arrays for node in nodes(answered[1].proof))):
            return truth, *answered
    raise AssertionError


def _pick(items: Any, rng: Generator) -> Any:
    return items[rng.integers(len(items))]


def _swapped(proof: Proof, old: Proof, new: Proof) -> Proof:
    children = tuple(_swapped(child, old, new) for child in proof.children)
    return new if proof is old else replace(proof, children=children)


@np.errstate(all="ignore")
def _nudged(witness: Witness, rng: Generator) -> Witness:
    """Noise that mostly stays in range, so that the rule's arithmetic is reached."""
    name, array = _pick(list(witness.arrays.items()), rng)
    if array.dtype.kind == "f":
        noise = rng.normal(0, 10 ** rng.uniform(-16, 0.5), array.shape)
        array = _pick([array * np.exp(noise), array + noise, array * 10 ** rng.uniform(-320, 118)], rng)
    else:
        others = rng.integers(int(array.min(initial=0)), int(array.max(initial=0)) + 2, array.shape)
        array = np.where(rng.random(array.shape) < 0.3, others, array)
    return Witness(**{**witness.arrays, name: array})


@np.errstate(all="ignore")
def _altered(proof: Proof, rng: Generator) -> Proof:
    every = list(nodes(proof))
    holders, how = [node for node in every if node.witness.arrays], rng.random()
    if holders and how < 0.8:
        node = _pick(holders, rng)
        new = replace(node, witness=_nudged(node.witness, rng)) if how < 0.45 else mutated_proof(node, rng)
        return _swapped(proof, node, new)
    node = _pick(every, rng)
    options = [
        _pick(every, rng),
        replace(node, kind=_pick(_KINDS, rng)),
        replace(node, children=(*node.children, _pick(every, rng))),
        Proof(_pick(_KINDS, rng), Witness(), (node,) * int(rng.integers(1, 3))),
        mutated_proof(node, rng),
    ]
    return _swapped(proof, node, _pick(options, rng))


def _strongest(model: Model, honest: Any, certificate: Certificate) -> Any:
    """All that the proof shows. The honest claim is true, so testing only that would hide a false bound."""
    proof, limits = certificate.proof, Limits.of(**_LIMITS)
    if certificate.statement == "log-z":
        return replay(model, proof, limits).interval
    if certificate.statement == "mean-field-optimum":
        return mean_field_proofs.replay(model.with_slack(0.0), proof, limits).interval.widened(model.slack)
    if certificate.statement == "bethe-optimum" and (form := ising_form(model, limits)):
        return bethe_proofs.replay(form, proof, limits).interval.widened(form.slack)
    if certificate.statement == "moments":
        observable = Observable.claimed(model, certificate.claim)
        found = moment_proofs.RULES.replay(moment_proofs.Observed(model, observable), proof, limits)
        return moment_proofs.ProvedMoments(observable, *found)
    if certificate.statement == "most-probable":
        ends = ceiling_proofs.bracket(model, honest.state, ceiling_proofs.RULES.replay(model, proof, limits))
        return ceiling_proofs.ProvedState(model, honest.state, ends.lower, ends.upper)
    if certificate.statement == "marginals":
        require(len(proof.children) == 1 + len(honest.events), "an answer is missing")
        problem, events = replace(honest.problem, model=model), []
        for old, about in zip(honest.events, proof.children[1:], strict=True):
            box = replay_event(model, old.event, about.children, limits)
            events.append(replace(old, lower=box.lower.item(), upper=box.upper.item(), defined=box.defined))
        box = marginal_proofs.replay(problem, proof.children[0], limits)
        return replace(honest, problem=problem, box=box, events=tuple(events))
    return certify.verify(model, replace(certificate, digest=model.digest), **_LIMITS)


def _other_model(model: Model, rng: Generator) -> Model:
    if isinstance(model, Ising):
        J, h = (x * rng.choice([1, 1, _pick([-1, 0.5, 1.01, 3], rng)], len(x)) for x in (model.J, model.h))
        return Ising.from_edges(model.i, model.j, J, h + rng.normal() * rng.integers(2))
    return scaled(model, _pick([0.5, 1.01, 3], rng))


def _damaged(data: bytes, rng: Generator) -> bytes:
    place, length = rng.integers(len(data) + 1), rng.integers(1, 5)
    middle = _pick([rng.bytes(length), rng.bytes(length), b"\xff" * length, bytes(length), b""], rng)
    return data[:place] + (middle + data[place + length :] if rng.random() < 0.9 else b"")


def _edited(value: Any, rng: Generator) -> Any:
    """A JSON value with one part replaced, dropped or doubled."""
    if not (isinstance(value, dict | list) and value) or rng.random() < 0.05:
        return _pick([*_JSON, *STATEMENTS, [value]], rng)
    keys = list(value) if isinstance(value, dict) else range(len(value))
    key = max(_pick(keys, rng), _pick(keys, rng), key=lambda key: len(str(value[key])))
    how = rng.random()
    if how < 0.1:
        del value[key]
    elif how < 0.2 and isinstance(value, list):
        value.insert(0, value[key] if how < 0.15 else value.pop(key))
    else:
        value[key] = _edited(value[key], rng)
    return value


def _forged_file(data: bytes, how: str, rng: Generator) -> bytes:
    if how == "bytes":
        return _damaged(data, rng)
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        manifest, numbers = archive.read("manifest.json"), archive.read("numbers.bin")
    if how == "numbers":
        numbers = _damaged(numbers, rng)
    else:
        edited = json.dumps(_edited(json.loads(manifest), rng)).encode()
        manifest = edited if rng.random() < 0.8 else _damaged(manifest, rng)
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("manifest.json", manifest)
        archive.writestr("numbers.bin", numbers)
    return packed.getvalue()


def trial(subject: str, seed: int) -> Iterator[str]:
    """Yield the labels under which the trial is counted. Any exception is a failure."""
    truth, honest, certificate = _original(subject, seed // FORGERIES_AN_ORIGINAL)
    rng = np.random.default_rng([seed, *subject.encode()])
    how = _pick(["proof"] * 9 + ["claim", "numbers", "manifest"] * 2 + ["bytes", "model"], rng)
    yield f"altered {how}"
    try:
        if how == "model":
            truth = Truth(as_stored(_other_model(truth.case.model, rng)))
        elif how == "proof":
            for _ in range(_pick([1, 1, 1, 2, 3], rng)):
                certificate = replace(certificate, proof=_altered(certificate.proof, rng))
        elif how == "claim":
            certificate = replace(certificate, claim=_altered(Proof("claim", certificate.claim), rng).witness)
        else:
            certificate = Certificate.from_bytes(
                _forged_file(certificate.to_bytes(), how, rng), memory="100M"
            )
        if how == "model" or (how == "proof" and rng.random() < 0.85):
            statement = _strongest(truth.case.model, honest, certificate)
        else:
            statement = certify.verify(truth.case.model, certificate, **_LIMITS)
    except certify.Rejected:
        yield "rejected"
    except certify.LimitReached:
        yield "limit"
    else:
        yield judge(certificate.statement, statement, truth, certificate.proof)
