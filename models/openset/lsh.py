"""Top-k search for clusters, with a sign-bit locality-sensitive hashing (LSH) prefilter."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.extending import intrinsic
from numpy.typing import NDArray

from models.arrays import Floats, Ints
from models.embedding.space import EmbeddingSpace
from models.jit import jit
from models.learning.interface import NO_CLUSTER

CODE_BITS = 256
CODE_WORDS = CODE_BITS // 64
MAX_EXACT_CLUSTERS = 500  # Up to this many clusters, the prefilter passes all.
SLACK_BITS = 11  # Passes 95% of the vectors at the cosine threshold, and 99% of those 0.05 above it.
# The prior of a large cluster attracts more distant faces, so its Hamming limit grows with its log weight.
MIN_SLACK_LOG_WEIGHT, SLACK_BITS_PER_LOG_WEIGHT = 3, 5
MIN_Z_SCORE = 1.5  # A cluster whose cosine has a lower impostor z-score is never returned.

Codes = NDArray[np.uint64]  # (CODE_WORDS, n)


class HashedVectors(NamedTuple):
    """Unit vectors with their signal ratios and hash codes."""

    vectors: Floats  # (n, d)
    signal_ratios: Floats  # (n,)
    codes: Codes


class _SearchParameters(NamedTuple):
    llr_table: Floats
    log_weights: Floats  # By slot.
    max_distances: NDArray[np.int16]  # By slot, in bits.
    min_cosine: float


class _SearchBuffers(NamedTuple):
    is_rejected: NDArray[np.uint8]  # By slot, padded with ones to a multiple of 8.
    accepted_slots: Ints
    cosines: Floats


class SignBitLsh:
    """Hashes vectors of `space` by random hyperplanes. The Hamming distance is proportional to the angle.

    Attributes:
        hyperplanes: (d, CODE_BITS) normal vectors.
    """

    def __init__(self, space: EmbeddingSpace) -> None:
        self._space = space
        rng, dimensions = np.random.default_rng(0), space.dimensions
        rotations = [
            np.linalg.qr(rng.standard_normal((dimensions, dimensions)))[0]
            for _ in range(math.ceil(CODE_BITS / dimensions))
        ]
        self.hyperplanes = np.hstack(rotations)[:, :CODE_BITS].astype(np.float32, order="C")

    def compute_codes(self, vectors: Floats) -> Codes:
        """Return the hash codes (CODE_WORDS, n) of `vectors` (n, d)."""
        return np.ascontiguousarray(np.packbits(vectors @ self.hyperplanes > 0, axis=1).view(np.uint64).T)

    def compute_max_distance(self, cluster_count: int) -> int:
        """Return the prefilter's Hamming limit: about the distance to the nearest of `cluster_count` impostors."""
        if cluster_count <= MAX_EXACT_CLUSTERS:
            return CODE_BITS
        cosine = self._space.compute_impostor_cosine(math.sqrt(2 * math.log(cluster_count)) - 0.1)
        return int(CODE_BITS * math.acos(min(cosine, 0.7)) / math.pi) + SLACK_BITS

    def search_top_k(
        self, queries: HashedVectors, centroids: HashedVectors, log_weights: Floats, excluded_slots: Ints, k: int
    ) -> tuple[Ints, Floats]:
        """Find the `k` clusters with the highest sum of LLR and log weight for each of n `queries`.

        Args:
            queries: The query vectors.
            centroids: By slot. Entries beyond the length of `log_weights` are ignored.
            log_weights: The log prior weight of each slot.
            excluded_slots: (n,) a slot to skip for each query, or NO_CLUSTER.
            k: The number of results per query.

        Returns:
            The slots (n, k), best first and padded with NO_CLUSTER, and their LLRs (n, k), padded with -inf.
        """
        slots = np.full((len(excluded_slots), k), NO_CLUSTER, np.int64)
        llrs = np.full(slots.shape, -np.inf, np.float32)
        if len(slots):
            slot_count = len(log_weights)
            slack_bits = SLACK_BITS_PER_LOG_WEIGHT * np.maximum(log_weights - MIN_SLACK_LOG_WEIGHT, 0)
            parameters = _SearchParameters(
                llr_table=self._space.llr_table,
                log_weights=log_weights,
                max_distances=(self.compute_max_distance(slot_count) + slack_bits).astype(np.int16),
                min_cosine=self._space.compute_impostor_cosine(MIN_Z_SCORE),
            )
            buffers = _SearchBuffers(
                is_rejected=np.ones(slot_count // 8 * 8 + 8, np.uint8),
                accepted_slots=np.empty(slot_count, np.int64),
                cosines=np.empty_like(log_weights),
            )
            _search_top_k(queries, centroids, parameters, buffers, excluded_slots, slots, llrs)
        return slots, llrs


@intrinsic  # type: ignore[untyped-decorator]
def _count_bits(_context: Any, word: Any) -> Any:
    return word(word), lambda _target, builder, _signature, arguments: builder.ctpop(arguments[0])


@jit
def _mark_rejected(
    query: Codes, codes: Codes, max_distances: NDArray[np.int16], is_rejected: NDArray[np.uint8]
) -> None:
    words0, words1, words2, words3 = codes[0], codes[1], codes[2], codes[3]
    query0, query1, query2, query3 = query[0], query[1], query[2], query[3]
    for slot in range(len(max_distances)):
        distance = _count_bits(words0[slot] ^ query0) + _count_bits(words1[slot] ^ query1)
        distance += _count_bits(words2[slot] ^ query2) + _count_bits(words3[slot] ^ query3)
        is_rejected[slot] = np.int64(distance) > max_distances[slot]


@jit
def _list_accepted(is_rejected: NDArray[np.uint8], out_slots: Ints) -> int:
    """Write the indices of the zeros in `is_rejected` to `out_slots`, 8 bytes at a time. Return their number."""
    words, count = is_rejected.view(np.uint64), 0
    for word_index in range(len(words)):
        bits = words[word_index] ^ np.uint64(0x0101010101010101)
        while bits:
            higher_bits = bits & (bits - np.uint64(1))
            out_slots[count] = 8 * word_index + np.int64(_count_bits((bits ^ higher_bits) - np.uint64(1))) // 8
            bits, count = higher_bits, count + 1
    return count


@jit
def _search_top_k(
    queries: HashedVectors,
    centroids: HashedVectors,
    parameters: _SearchParameters,
    buffers: _SearchBuffers,
    excluded_slots: Ints,
    out_slots: Ints,
    out_llrs: Floats,
) -> None:
    llr_table, log_weights, max_distances, min_cosine = parameters
    is_rejected, accepted_slots, cosines = buffers
    last_rank, (table_rows, table_columns) = out_slots.shape[1] - 1, llr_table.shape
    for query in range(len(excluded_slots)):
        _mark_rejected(queries.codes[:, query], centroids.codes, max_distances, is_rejected)
        accepted_count = _list_accepted(is_rejected, accepted_slots)
        vector, top_slots, top_llrs = queries.vectors[query], out_slots[query], out_llrs[query]
        # A separate, branch-free loop lets the CPU overlap the cache misses of scattered centroids.
        for index in range(accepted_count):
            centroid, cosine = centroids.vectors[accepted_slots[index]], np.float32(0)
            for axis in range(len(vector)):
                cosine += vector[axis] * centroid[axis]
            cosines[index] = cosine
        for index in range(accepted_count):
            slot, rank = accepted_slots[index], last_rank + 1
            if cosines[index] < min_cosine or slot == excluded_slots[query]:
                continue
            row = min(int(queries.signal_ratios[query] * centroids.signal_ratios[slot] * table_rows), table_rows - 1)
            llr = llr_table[row, min(int((cosines[index] + 1) * (table_columns / 2)), table_columns - 1)]
            while rank and (
                top_slots[rank - 1] < 0
                or llr + log_weights[slot] > top_llrs[rank - 1] + log_weights[top_slots[rank - 1]]
            ):
                rank -= 1
                if rank < last_rank:
                    top_slots[rank + 1], top_llrs[rank + 1] = top_slots[rank], top_llrs[rank]
            if rank <= last_rank:
                top_slots[rank], top_llrs[rank] = slot, llr
