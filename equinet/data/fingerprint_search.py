"""Exact searches among many fingerprints, each given as a (16, 16) array of signs, -1 or 1."""

import numpy as np

from equinet.geometry.arrays import FloatArray, IntArray

MAX_HAMMING_DISTANCE = 14
GROUP_SIZE = 32
_CHUNK_COUNT = MAX_HAMMING_DISTANCE + 1
_CHUNK_BITS = 256 // _CHUNK_COUNT
_TILE_SIZE = 8 * GROUP_SIZE  # fingerprints per matrix product, so that its result stays in cache


class HammingIndex:
    """Finds all fingerprints within MAX_HAMMING_DISTANCE by multi-index hashing (Norouzi 2012).

    With more chunks than differing bits, a match equals the query in at least one chunk.

    Args:
        signs: (n, 16, 16) fingerprints to search.
    """

    def __init__(self, signs: IntArray) -> None:
        self._words = _pack_words(signs)
        keys = _compute_chunk_keys(signs).ravel()
        order = np.argsort(keys)
        self._keys, self._indices = keys[order], order // _CHUNK_COUNT

    def find_matches(self, queries: FloatArray) -> tuple[IntArray, IntArray]:
        """Return the query index and the fingerprint index of each match to (m, 16, 16) queries."""
        keys = _compute_chunk_keys(queries).ravel()
        starts, stops = np.searchsorted(self._keys, [keys, keys + 1])
        counts = stops - starts
        positions = np.arange(counts.sum()) + np.repeat(stops - counts.cumsum(), counts)
        query_indices = np.repeat(np.arange(len(keys)) // _CHUNK_COUNT, counts)
        indices = self._indices[positions]
        differences = _pack_words(queries)[query_indices] ^ self._words[indices]
        is_match = np.bitwise_count(differences).sum(axis=1) <= MAX_HAMMING_DISTANCE
        pairs = np.unique(indices[is_match] * len(queries) + query_indices[is_match])
        return pairs % len(queries), pairs // len(queries)


def _pack_words(signs: FloatArray | IntArray) -> IntArray:
    """Return the bits as (n, 4) unsigned 64-bit words."""
    return np.packbits(signs.reshape(-1, 256) > 0, axis=1).view(np.uint64)


def _compute_chunk_keys(signs: FloatArray | IntArray) -> IntArray:
    """Return (n, _CHUNK_COUNT) integers, each combining a chunk's bits with its index."""
    # Interleaved, since similar images share their low frequencies. Bit 0, the mean, is left out.
    bits = (signs.reshape(-1, 256)[:, 1:] > 0).reshape(-1, _CHUNK_BITS, _CHUNK_COUNT)
    values = (1 << np.arange(_CHUNK_BITS, dtype=np.int32)) @ bits
    return np.asarray(values + (np.arange(_CHUNK_COUNT) << _CHUNK_BITS), np.int32)


class CorrelationIndex:
    """Computes a query's highest correlation in each group of GROUP_SIZE fingerprints.

    A flip only negates the odd frequencies along its axis. So the correlations of all four
    flips follow from one partial sum for each parity of row and column, at a quarter of the
    multiplications.

    Args:
        signs: (n, k, k) lowest frequencies of the fingerprints to search, with k even.
    """

    def __init__(self, signs: IntArray) -> None:
        padding = [(0, -len(signs) % GROUP_SIZE), (0, 0), (0, 0)]
        self._parity_signs = _split_by_parity(np.pad(signs, padding))

    def compute_group_maxima(self, queries: FloatArray) -> FloatArray:
        """Return (m, groups) maxima over a group and the 8 orientations of (m, k, k) queries."""
        parity_queries = _split_by_parity(np.concatenate([queries, queries.swapaxes(1, 2)]))
        parity_queries = np.ascontiguousarray(parity_queries.swapaxes(1, 2))
        maxima = [np.empty((0, len(queries)), np.float32)]
        for start in range(0, self._parity_signs.shape[1], _TILE_SIZE):
            tile = self._parity_signs[:, start : start + _TILE_SIZE]
            even_even, even_odd, odd_even, odd_odd = tile @ parity_queries
            # In place: these steps take as long as the product.
            unflipped, flipped = odd_even + odd_odd, np.subtract(odd_even, odd_odd, out=odd_odd)
            np.abs(unflipped, out=unflipped)
            np.abs(flipped, out=flipped)
            unflipped += even_odd
            flipped -= even_odd
            even_even += np.maximum(unflipped, flipped, out=flipped)
            maxima.append(even_even.reshape(-1, 2 * GROUP_SIZE, len(queries)).max(axis=1))
        return np.concatenate(maxima).T


def _split_by_parity(spectra: FloatArray | IntArray) -> FloatArray:
    """Return (4, n, k * k / 4): even or odd rows by even or odd columns of (n, k, k) spectra."""
    parity_blocks = [spectra[:, row::2, column::2] for row in (0, 1) for column in (0, 1)]
    return np.array(parity_blocks, np.float32).reshape(4, len(spectra), spectra.shape[1] ** 2 // 4)
