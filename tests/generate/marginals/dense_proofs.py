"""Random proofs by the rules for dense models. With `full`, each is as narrow as its rule allows."""

import numpy as np

from certify.check.core.limits import Limits
from certify.check.core.witness import Proof, Witness
from certify.check.log_z.dense.covers import lattice_cover
from certify.generate.log_z.dense.matrices import eigenvalue_above
from certify.generate.log_z.dense.modes import residual_shift


def layer(problem, rng, full):
    """Spins leave the layer while they can. With `full`, one stays for each pair."""
    spins, outside = problem.spins, []
    links = {*zip(spins.i, spins.j, strict=True), *map(tuple, problem.pairs[: None if full else 0])}
    for spin in (order := rng.permutation(spins.variable_count)):
        if not any({(spin, other), (other, spin)} & links for other in outside):
            outside.append(spin)
    return Proof("layer", Witness(layer=order[~np.isin(order, outside)]))


def atoms(problem, rng, full):
    count = problem.model.variable_count
    labels = rng.permutation(count) if full else rng.integers(rng.integers(1, count + 1), size=count)
    return Proof("atoms", Witness(labels=np.unique(labels, return_inverse=True)[1]))


def _weak(matrix, rng, full):
    shifts = [eigenvalue_above(matrix), eigenvalue_above(-matrix)]
    return {"shifts": shifts, "rounds": 40 if full else rng.integers(1, 6)}


def callen(problem, rng, full):
    return Proof("callen", Witness(**_weak(problem.spins.dense_couplings(), rng, full)))


def _exact(count):
    """A proof about the log Z of any Ising model on that many spins."""
    return Proof("layer", Witness(layer=np.arange(count)))


def mixture(problem, rng, full):
    """Some of the top eigenvector is taken out, but no more than keeps the rest as weak."""
    spins, limits = problem.bare_spins, Limits(threads=1)
    values, vectors = np.linalg.eigh(spins.dense_couplings())
    directions = vectors[:, -1:] * np.sqrt(max(values[-1], 0) * (1 if full else rng.uniform(0.3, 1)))
    arrays = {"directions": directions, "spacing": 0.9 if full else rng.uniform(1, 2)}
    arrays["shift"] = residual_shift(spins, directions, np.eye(1), limits)
    cover = lattice_cover(spins, Witness(**arrays), limits)
    tiles = np.argsort(-cover.free_sums)
    refined, averaged = (tiles[: None if full else rng.integers(least, 9)] for least in (0, 2))
    arrays |= {"order": np.arange(len(values)), "points": np.zeros((0, len(values))), "products": tiles}
    witness = Witness(**arrays, refined=refined, averaged=averaged, **_weak(cover.residual.matrix, rng, full))
    return Proof("mixture", witness, (_exact(len(values)),) * len(refined))


def quadratic(problem, rng, full):
    """Twice the square of the number of spins is more points than any halving uses."""
    count = problem.model.variable_count
    least = -1 if count < 16 else 0.5  # On many spins, steep parabolas overflow and are rightly refused.
    points = np.full(2 * count**2, 0.3) if full else 10 ** rng.uniform(least, least + 1.5, 2 * count**2)
    targets = rng.random(problem.target_count) < (1 if full else rng.random())
    witness = Witness(targets=targets, order=rng.permutation(count), points=points)
    return Proof("quadratic", witness, (_exact(count),))


def clamps(problem, rng, full):
    count, children = problem.model.variable_count, []
    targets = rng.random(problem.target_count) < (1 if full else 0.7)
    for target in np.flatnonzero(targets):
        fixed = len(problem.scope(target))
        children += [
            _exact(count - fixed) if full or rng.random() < 0.7 else Proof("trivial", Witness())
            for _ in range(2**fixed)
        ]
    return Proof("clamps", Witness(targets=targets), tuple(children))
