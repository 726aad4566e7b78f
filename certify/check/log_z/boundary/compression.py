"""One step applied to a matrix-product state, compressed, with a bound on the 2-norm of all that is lost.

The factorisations are not trusted: each one's residual is measured, and so is how far its basis is from
orthonormal. docs/proofs/boundary.md has the account of rounding.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from certify.check.core.errors import require
from certify.check.core.limits import Limits
from solvers.numerics.arrays import Floats
from solvers.numerics.rounding import gamma, total_error

# A tensor for each column, with the axes left bond, state and right bond.
Chain = list[Floats]
# Added to each size that bounds an error. It covers every underflow, and its square is a normal number.
_FLOOR = 2.0**-400
# No basis may stretch a vector by more than 1 + this.
_STRETCH = 2.0**-24
# The product and its bases are held for a whole row, and a factorisation makes a few copies.
_BYTES_AN_ENTRY, _BYTES_OF_COPIES = 16, 64
_LAPACK_BLOCK = 32
# A block with fewer columns is factorised as quickly as it is split.
_WORTH_SPLITTING = 48


class Compressed(NamedTuple):
    """`chain` is within `error` of the exact product, of norm at most `norm`; all over 2^exponent."""

    chain: Chain
    error: float
    norm: float
    exponent: int


def product_entries(chain: Chain, step: list[Floats]) -> list[int]:
    """For each column, the entries of the product's tensor, or of a Gram matrix if those are more."""
    sides = (
        (len(site) * len(cell), cell.shape[2], site.shape[2] * cell.shape[3])
        for site, cell in zip(chain, step, strict=True)
    )
    return [max(left * states * right, left * left) for left, states, right in sides]


@np.errstate(over="ignore", invalid="ignore", under="ignore")  # What overflows is rejected.
def advance(
    chain: Chain, step: list[Floats], added: Chain | None, tolerance: float, limits: Limits
) -> Compressed:
    """The step's product with the chain, plus a non-negative chain if one is given.

    Each bond drops up to `tolerance` times the norm, and is charged all of that on every machine.
    """
    entries = product_entries(chain, step)
    limits.require_memory(_BYTES_AN_ENTRY * sum(entries) + _BYTES_OF_COPIES * max(entries))
    bases, value, first_error = _orthogonalised(_multiplied(chain, step, added, limits), limits)
    chain, second_error = _truncated(bases, value, tolerance * abs(value), limits)
    stretch = math.exp(2 * len(chain) * _STRETCH)
    error = stretch * total_error(first_error, second_error)
    norm = stretch * total_error(abs(value), first_error)
    require(math.isfinite(error + norm), "the weights of a row overflow")
    exponent = math.frexp(max(norm, error))[1]
    chain[0] = np.ldexp(chain[0], -exponent)
    return Compressed(chain, math.ldexp(error, -exponent), math.ldexp(norm, -exponent), exponent)


@np.errstate(under="ignore")
def require_room_for_envelope(chain: Chain, step: list[Floats], limits: Limits) -> None:
    """The envelope's bonds carry a column's state, and widen the product's."""
    states, entries = [*(column.shape[2] for column in step), 0], []
    for place, (site, column) in enumerate(zip(chain, step, strict=True)):
        left = len(site) * len(column) + states[place]
        right = site.shape[2] * column.shape[3] + states[place + 1]
        entries.append(left * max(states[place] * right, left))
    limits.require_memory(_BYTES_AN_ENTRY * sum(entries) + _BYTES_OF_COPIES * max(entries))


def envelope(step: list[Floats]) -> Chain:
    """A chain that is, at each state that the step leads to, above the 2-norm of the weights that lead there.

    Each pair of states has one path through the operator's bonds, so the squared norm is the chain of summed
    squares. From the right it is kept below a vector for each state of the nearest column, times `factors`.
    """
    vectors, chain = np.ones((1, 1)), []
    for cell in step[::-1]:
        _, terms, states, passed = cell.shape
        squares = (cell * cell).sum(axis=1) @ vectors + _FLOOR
        vectors = squares.sum(axis=2)
        vectors /= vectors.max(axis=0)
        factors = np.sqrt((squares / vectors[:, :, None]).max(axis=0)) * (1 + gamma(terms + passed + 8))
        chain.append(np.eye(states)[:, :, None] * factors)
    chain[-1] = chain[-1].sum(axis=0, keepdims=True)
    return chain[::-1]


class _Site(NamedTuple):
    """A tensor of the product, as computed.

    Attributes:
        tails: for each index of its right bond, a bound on the norm of the exact product further right.
        reach: by left index and state, the sizes of the entries' terms, weighted by `tails` and summed.
        terms: how many terms an entry has.
    """

    tensor: Floats
    tails: Floats
    reach: Floats
    terms: int


def _multiplied(chain: Chain, step: list[Floats], added: Chain | None, limits: Limits) -> list[_Site]:
    """From the right, with a matrix that stays above the Gram matrix of the exact product so far."""
    gram, sites = np.ones((1, 1)), []
    for place in reversed(range(len(chain))):
        limits.require_time()
        site, cell, tails = chain[place], step[place], np.sqrt(gram.diagonal())
        (left, terms, right), (carried, _, states, passed) = site.shape, cell.shape
        # A bond of the product counts the operator's index first.
        tensor = cell.transpose(0, 2, 3, 1).reshape(carried, 1, -1, terms) @ site
        tensor = tensor.reshape(carried * left, states, passed * right)
        weighted = (np.abs(site) @ tails[: passed * right].reshape(passed, right).T).reshape(left, -1)
        reach = (weighted @ cell.transpose(0, 1, 3, 2).reshape(carried, -1, states)).reshape(-1, states)
        if added:
            tensor, reach = _beside(tensor, reach, added[place], tails, is_first=place == 0)
            terms += 1
        rows, _, columns = tensor.shape
        reach += _FLOOR * (1 + tails.sum())
        sites.append(_Site(tensor, tails, reach, terms))
        gram = (tensor.reshape(-1, columns) @ gram).reshape(rows, -1) @ tensor.reshape(rows, -1).T
        gram = 0.5 * (gram + gram.T)
        rounding = 2 * rows * gamma((states + 1) * columns + 2 * terms + 4)
        gram.flat[:: rows + 1] += rounding * (reach * reach).sum(axis=1)
    require(np.isfinite(gram).all(), "the weights of a row overflow")
    return sites[::-1]


def _beside(
    tensor: Floats, reach: Floats, other: Floats, tails: Floats, *, is_first: bool
) -> tuple[Floats, Floats]:
    """The tensor of a sum of two chains has a block for each. At either end they share their one index."""
    (rows, states, columns), (more_rows, _, more_columns) = tensor.shape, other.shape
    height = rows + more_rows * (not is_first)
    both, reaches = np.zeros((height, states, len(tails))), np.zeros((height, states))
    both[:rows, :, :columns], reaches[:rows] = tensor, reach
    both[-more_rows:, :, -more_columns:] += other
    reaches[-more_rows:] += other @ tails[-more_columns:]
    return both, reaches


def _orthogonalised(sites: list[_Site], limits: Limits) -> tuple[Chain, float, float]:
    """Bases from the left, the number that multiplies their chain, and its distance from the product."""
    rest, sizes, bases, error = np.ones((1, 1)), np.ones((1, 1)), [], 0.0
    for tensor, tails, reach, terms in sites:
        limits.require_time()
        rows, states, columns = tensor.shape
        block = (rest @ tensor.reshape(rows, -1)).reshape(-1, columns)
        lost = gamma(rows + terms) * (sizes @ reach).ravel()
        basis, rest = _factorised_by_state(block, states)
        _require_no_stretch(basis)
        sizes = np.abs(rest)
        block -= basis @ rest
        lost += np.abs(block, out=block) @ tails + gamma(len(rest)) * (np.abs(basis) @ (sizes @ tails))
        error += _length(lost) + _FLOOR * (1 + tails.sum())
        bases.append(basis.reshape(-1, states, len(rest)))
    return bases, rest.item(), error


def _truncated(bases: Chain, value: float, allowed: float, limits: Limits) -> tuple[Chain, float]:
    """From the right. What one bond drops is all but orthogonal to what later ones do, so squares add."""
    rest, chain, squares, error = np.full((1, 1), value), [], 0.0, 0.0
    for basis in bases[::-1]:
        limits.require_time()
        rows, states, columns = basis.shape
        block = (basis.reshape(-1, columns) @ rest).reshape(rows, -1)
        error += gamma(columns) * math.sqrt(columns) * _length(rest)
        kept = _leading_rows(block, allowed)
        _require_no_stretch(kept.T)
        rest = block @ kept.T
        block -= rest @ kept
        dropped, rank = _length(block), len(kept)
        squares += dropped * dropped
        error += gamma(rank + 3 * block.shape[1]) * math.sqrt(rank) * dropped
        error += gamma(rank) * math.sqrt(rank) * _length(rest) + 2 * _length(block @ kept.T)
        chain.append(kept.reshape(rank, states, -1))
    chain[-1] = chain[-1] * rest.item()
    error += gamma(1) * _length(rest)
    return chain[::-1], error + max(math.sqrt(squares), allowed * math.sqrt(len(bases)))


def _factorised_by_state(block: Floats, states: int) -> tuple[Floats, Floats]:
    """Where the bond carries the site's own state, the block falls into a smaller one for each state."""
    by_state = block.reshape(-1, states, block.shape[1])
    if block.shape[1] < _WORTH_SPLITTING:
        return _factorised(block)
    used = np.asarray(by_state.any(axis=0))
    if np.any(used.sum(axis=0) != 1):
        return _factorised(block)
    ranks = np.minimum(used.sum(axis=1), len(by_state))
    basis, rest = np.zeros((len(by_state), states, ranks.sum())), np.zeros((ranks.sum(), block.shape[1]))
    for state, end in enumerate(ranks.cumsum()):
        if ranks[state]:
            own, columns = slice(end - ranks[state], end), np.flatnonzero(used[state])
            basis[:, state, own], rest[own, columns] = _factorised(by_state[:, state, columns])
    return basis.reshape(len(block), -1), rest


def _factorised(block: Floats) -> tuple[Floats, Floats]:
    """An orthonormal basis of the columns, and their coordinates."""
    if len(block) <= block.shape[1]:
        return np.eye(len(block)), block.copy()
    workspace = _LAPACK_BLOCK * block.shape[1]
    packed, scales, _, _ = lapack.dgeqrf(block, workspace)
    triangle = np.triu(packed[: len(scales)])
    return lapack.dorgqr(packed, scales, workspace, overwrite_a=True)[0], triangle


def _leading_rows(block: Floats, allowed: float) -> Floats:
    """Few orthonormal rows that span the block's but for `allowed`. Pivoting is far quicker than an SVD."""
    packed, _, scales, _, _ = lapack.dgeqp3(block.T)
    triangle = np.triu(packed[: len(scales)])
    tails = np.einsum("ij,ij->i", triangle, triangle)[::-1].cumsum()
    rank = max(int(np.count_nonzero(tails > allowed * allowed)), 1)
    return lapack.dorgqr(packed[:, :rank], scales[:rank], overwrite_a=True)[0].T


def _require_no_stretch(basis: Floats) -> None:
    rows, columns = basis.shape
    excess = basis.T @ basis
    excess.flat[:: columns + 1] -= 1.0
    require(_length(excess) + 2 * gamma(rows) * columns <= _STRETCH, "a basis is not orthonormal")


def _length(array: Floats) -> float:
    """The Frobenius norm, and enough more for squares that underflow."""
    flat = array.ravel("K")
    return math.sqrt(flat @ flat) + _FLOOR
