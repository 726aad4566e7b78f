"""The parallel schedule on an Ising model.

The state is the replies g, and the cavity fields are what those imply. So the first sweep is the one that
replies to the start, and after t sweeps the cavity fields are the t-th iterate. The order of all arithmetic
depends on the model alone, so the number of threads does not change a bit of the result.
"""

from collections.abc import Iterator

import numpy as np

from solvers.message_passing.driver import BatchEngine, Pause, Settings
from solvers.message_passing.ising.beliefs import add_replies, chunks_of, effective_couplings, replies_to
from solvers.message_passing.ising.powers import power_table
from solvers.message_passing.ising.streams import BATCH, Stream, exponentiate, join_sweeps
from solvers.message_passing.ising.tiles import tiled
from solvers.models import Ising
from solvers.numerics.arrays import Floats
from solvers.numerics.compiled import in_parallel
from solvers.numerics.elementary import logs_of

# The edges and spins swept between two looks at the clock and at Ctrl-C: some milliseconds' worth.
_BATCH_EDGES = 2**21
# A thread needs this many edges in a sweep to pay for meeting the others, and in a batch for being woken.
_THREAD_SWEEP_EDGES, _THREAD_BATCH_EDGES = 2**11, 2**16
_LARGEST_EXPONENT = 700.0


def _fits_ratios(spins: Ising) -> bool:
    """Whether a total times a reply times e^{−2J} can neither overflow nor underflow."""
    reach, strengths = np.abs(spins.h), np.abs(spins.J)
    np.add.at(reach, spins.i, strengths)
    np.add.at(reach, spins.j, strengths)
    return bool(2 * reach.max(initial=0) + 4 * strengths.max(initial=0) <= _LARGEST_EXPONENT)


class ParallelSpins(BatchEngine):
    def __init__(self, spins: Ising, weights: Floats | None, cavities: Floats, settings: Settings) -> None:
        self.spins, self.weights, self.threads = spins, weights, settings.threads
        self.start: Floats | None = cavities
        self.tiles, self.places = tiled(spins)
        self.ratios, self.state = weights is None and _fits_ratios(spins), 0
        size, fields = self.tiles.offsets[-1], np.zeros(self.tiles.blocks * self.tiles.width)
        fields[: len(spins.h)] = spins.h
        couplings, each, powers = np.zeros(size), np.zeros(0 if self.ratios else size), np.zeros(0)
        couplings[self.places] = effective_couplings(spins, weights)
        if self.ratios:
            if settings.damping:
                powers = power_table(1 - settings.damping, 4 * np.abs(spins.J).max(initial=0))
            exponentiate(fields, 2.0)
            exponentiate(couplings, -2.0)
        else:
            each[self.places] = 1.0 if weights is None else weights
        self.stream = Stream(fields, couplings, each, np.zeros((2, 2, size)), settings.damping, powers)

    def _cavities(self, replies: Floats) -> Iterator[tuple[slice, Floats]]:
        """What the replies imply, a chunk at a time. They are fields, in the model's order."""
        spins, totals = self.spins, self.spins.h.copy()
        for edges in chunks_of(len(spins.J)):
            add_replies(totals, spins, self.weights, edges, replies[:, edges])
        for edges in chunks_of(len(spins.J)):
            cavities = np.stack([totals.take(spins.i[edges]), totals.take(spins.j[edges])])
            yield edges, np.subtract(cavities, replies[::-1, edges], out=cavities)

    def _reply_to(self, start: Floats) -> float:
        """The first sweep. The state that the next one will write has room for its replies."""
        replies, state = self.stream.replies[1, :, : len(self.spins.J)], self.stream.replies[0]
        couplings = effective_couplings(self.spins, self.weights)
        for edges in chunks_of(len(couplings)):
            if start[:, edges].any():
                replies[:, edges] = replies_to(start[:, edges], couplings[edges])
                state[:, self.places[edges]] = replies[:, edges]
        if self.ratios:
            exponentiate(state.ravel(), 2.0)
        distances = (np.abs(cavities - start[:, edges]).max() for edges, cavities in self._cavities(replies))
        return float(max(distances, default=0.0))

    def sweeps(self, most: int, pause: Pause) -> list[float]:
        start, self.start = self.start, None
        if start is not None:
            return [self._reply_to(start)]
        tiles, edges = self.tiles, len(self.spins.J)
        count = min(most, _BATCH_EDGES // (edges + len(self.stream.fields)) + 1)
        worthwhile = min(tiles.blocks, edges // _THREAD_SWEEP_EDGES, count * edges // _THREAD_BATCH_EDGES)
        threads = max(min(self.threads, worthwhile), 1)
        residuals, progress = np.zeros(count, np.int64), np.zeros(tiles.blocks + 1, np.int64)

        def join(thread: int) -> None:
            first_block, totals = thread * tiles.blocks // threads, np.empty(tiles.width + BATCH)
            join_sweeps(tiles, self.stream, self.state, pause, residuals, progress, first_block, totals)

        in_parallel(join, range(threads), threads)
        done = int(progress[-1]) // tiles.blocks
        self.state = (self.state + done) % 2
        return residuals[:done].view(np.float64).tolist()

    def snapshot(self) -> Floats:
        """The replies as fields, in the model's order."""
        replies = np.empty((2, len(self.spins.J)))

        def fill(row: int) -> None:
            for edges in chunks_of(len(self.places)):
                values = self.stream.replies[self.state, row].take(self.places[edges])
                replies[row, edges] = 0.5 * logs_of(values) if self.ratios else values

        in_parallel(fill, range(2), min(self.threads, len(self.places) // _THREAD_BATCH_EDGES))
        return replies

    def messages(self) -> Floats:
        if self.start is not None:
            return self.start
        messages = self.snapshot()
        for edges, cavities in self._cavities(messages):
            messages[:, edges] = cavities
        return messages
