"""Near-duplicate image detection with a DCT perceptual hash, the fingerprint.

A copy may be re-encoded, resized, flipped, rotated by right angles or slightly cropped. Models
store only fingerprints, so only the query is transformed: it is flipped, rotated and cropped to
best correlate with an indexed fingerprint, and then the two are compared by Hamming distance.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import batched, islice

import cv2
import numpy as np

from equinet.data.fingerprint_search import GROUP_SIZE, CorrelationIndex, HammingIndex
from equinet.geometry.arrays import FloatArray, IntArray
from equinet.io.image import ImagePyramid

_FREQUENCY_COUNT = 16  # DCT frequencies per axis
_DCT_SIZE_PX = 64
_THUMBNAIL_SIZE_PX = 32
_MAX_CROPPED_HAMMING_DISTANCE = 34  # From about 40, different horses on one background match.
# The lowest frequencies change least under cropping, so they select the crop candidates.
_COARSE_FREQUENCY_COUNT = 8
_MIN_COARSE_CORRELATION = 0.55
_MAX_CROP_CANDIDATES = 3
_CROP_MARGIN_FRACTIONS = np.linspace(-0.12, 0.12, 25)
"""The fractions that a crop may remove from each edge. Negative if the query is itself the crop."""
_FREQUENCY_CUTOFFS = (6, 10, 2 * _FREQUENCY_COUNT)  # radial, for the coarse-to-fine crop search
_QUERY_BATCH_SIZE = 96
# Image amplitudes fall with frequency. Multiplying by this whitens them and removes the DC term.
_RADIAL_FREQUENCIES = (
    np.hypot(*np.indices((_FREQUENCY_COUNT, _FREQUENCY_COUNT))).clip(1e-9).astype(np.float32)
)


def compute_fingerprint(image: ImagePyramid) -> str:
    """Return the signs of the 16 x 16 lowest DCT coefficients of `image`, as 64 hex digits."""
    spectrum = cv2.dct(_resize_grayscale(image, _DCT_SIZE_PX).astype(np.float32))
    return np.packbits(spectrum[:_FREQUENCY_COUNT, :_FREQUENCY_COUNT] > 0).tobytes().hex()


def compute_thumbnail(image: ImagePyramid) -> bytes:
    """Return 32 x 32 uint8 grayscale pixels, from which crops of `image` can be fingerprinted."""
    return _resize_grayscale(image, _THUMBNAIL_SIZE_PX).tobytes()


class FingerprintIndex:
    """Finds the indexed fingerprints that are near-duplicates of a query image.

    Args:
        fingerprints: Results of `compute_fingerprint`. Empty strings are ignored.
    """

    def __init__(self, fingerprints: Iterable[str]) -> None:
        self._fingerprints = sorted(set(filter(None, fingerprints)))
        signs = np.array(list(map(_decode_signs, self._fingerprints)), np.int8)
        self._signs = signs.reshape(-1, _FREQUENCY_COUNT, _FREQUENCY_COUNT)
        self._coarse_signs = _flatten_coarse_frequencies(self._signs)
        self._hamming_index = HammingIndex(self._signs)
        self._correlation_index = CorrelationIndex(
            self._signs[:, :_COARSE_FREQUENCY_COUNT, :_COARSE_FREQUENCY_COUNT]
        )

    def iter_matches(self, queries: Sequence[tuple[str, bytes]]) -> Iterator[set[str]]:
        """Yield the set of matching indexed fingerprints for each query.

        Args:
            queries: (fingerprint, thumbnail) pairs. With an empty thumbnail, crops do not match.
        """
        for batch in batched(queries, _QUERY_BATCH_SIZE, strict=False):
            fingerprints, thumbnails = zip(*batch, strict=True)
            signs = _expand_orientations(np.array(list(map(_decode_signs, fingerprints))))
            coarse_spectra = _flatten_coarse_frequencies(signs * _compute_weights(thumbnails))
            coarse_spectra /= np.abs(coarse_spectra).sum(axis=-1, keepdims=True) + 1e-6
            upright_spectra = coarse_spectra[:, 0].reshape(
                -1, _COARSE_FREQUENCY_COUNT, _COARSE_FREQUENCY_COUNT
            )
            group_maxima = self._correlation_index.compute_group_maxima(upright_spectra)
            for query_index, thumbnail in enumerate(thumbnails):
                uncropped_matches = self._hamming_index.find_matches(signs[query_index])
                match_indices = uncropped_matches[1].tolist()
                if thumbnail:
                    candidates = self._select_crop_candidates(
                        coarse_spectra[query_index], group_maxima[query_index], uncropped_matches
                    )
                    match_indices += self._verify_crop_candidates(thumbnail, candidates)
                yield {self._fingerprints[index] for index in match_indices}

    def _select_crop_candidates(
        self,
        coarse_spectra: FloatArray,
        group_maxima: FloatArray,
        uncropped_matches: tuple[IntArray, IntArray],
    ) -> list[tuple[int, int]]:
        """Return the (orientation, fingerprint index) pairs that correlate best with one query.

        Args:
            coarse_spectra: (8, 64) weighted low frequencies of the query, in each orientation.
            group_maxima: (groups,) its highest correlation in each group of indexed fingerprints.
            uncropped_matches: The orientations and the indices of the pairs to exclude.
        """
        matched_orientations, matched_indices = uncropped_matches
        # The k best pairs lie in the k best groups, and each excluded pair may be one of them.
        groups = np.flatnonzero(group_maxima > _MIN_COARSE_CORRELATION)
        group_count = _MAX_CROP_CANDIDATES + len(matched_indices)
        groups = groups[np.argsort(-group_maxima[groups])[:group_count]]
        indices = (groups[:, None] * GROUP_SIZE + np.arange(GROUP_SIZE)).ravel()
        indices = indices[indices < len(self._fingerprints)]
        correlations = coarse_spectra @ self._coarse_signs[indices].T
        orientations, columns = np.nonzero(correlations > _MIN_COARSE_CORRELATION)
        order = np.argsort(-correlations[orientations, columns])
        excluded = set(zip(matched_orientations.tolist(), matched_indices.tolist(), strict=True))
        pairs = zip(orientations[order].tolist(), indices[columns[order]].tolist(), strict=True)
        return list(islice((pair for pair in pairs if pair not in excluded), _MAX_CROP_CANDIDATES))

    def _verify_crop_candidates(
        self, thumbnail: bytes, candidates: list[tuple[int, int]]
    ) -> list[int]:
        """Return the fingerprint indices in `candidates` that match a crop of `thumbnail`."""
        return [
            index
            for orientation, index in candidates
            if _compute_crop_distance(_decode_thumbnail(thumbnail), orientation, self._signs[index])
            <= _MAX_CROPPED_HAMMING_DISTANCE
        ]


def _resize_grayscale(image: ImagePyramid, size_px: int) -> IntArray:
    grayscale = cv2.cvtColor(image.pixels, cv2.COLOR_RGB2GRAY)
    resized = cv2.resize(grayscale, (size_px, size_px), interpolation=cv2.INTER_AREA)
    return np.asarray(resized, np.uint8)


def _decode_thumbnail(thumbnail: bytes) -> FloatArray:
    return np.frombuffer(thumbnail, np.uint8).reshape(_THUMBNAIL_SIZE_PX, -1).astype(np.float32)


def _decode_signs(fingerprint: str) -> FloatArray:
    """Return the bits of `fingerprint` as a (16, 16) array of -1 and 1."""
    bits = np.unpackbits(np.frombuffer(bytes.fromhex(fingerprint.zfill(64)), np.uint8))
    return bits.reshape(_FREQUENCY_COUNT, -1).astype(np.float32) * 2 - 1


def _flatten_coarse_frequencies(spectra: FloatArray | IntArray) -> FloatArray:
    """Return the 8 x 8 lowest frequencies of (..., 16, 16) `spectra` with shape (..., 64)."""
    coarse_spectra = spectra[..., :_COARSE_FREQUENCY_COUNT, :_COARSE_FREQUENCY_COUNT]
    flat_shape = (*spectra.shape[:-2], _COARSE_FREQUENCY_COUNT**2)
    return coarse_spectra.reshape(flat_shape).astype(np.float32)


def _compute_weights(thumbnails: Sequence[bytes]) -> FloatArray:
    """Return (n, 8, 16, 16) weights of each frequency, uniform for an empty thumbnail.

    A coefficient of large amplitude keeps its sign under cropping, so it has a higher weight.
    """
    basis = _get_uncropped_basis()
    spectra = np.array(
        [
            basis @ _decode_thumbnail(thumbnail) @ basis.T if thumbnail else 1 / _RADIAL_FREQUENCIES
            for thumbnail in thumbnails
        ]
    )
    whitened_spectra = _expand_orientations(spectra * _RADIAL_FREQUENCIES)
    return np.asarray(np.sqrt(np.abs(whitened_spectra) + 1e-3))


def _expand_orientations(spectra: FloatArray) -> FloatArray:
    """Return the (n, 8, 16, 16) spectra of all flips and rotations of (n, 16, 16) `spectra`.

    A flip negates the odd frequencies along its axis, and a rotation is a flip and a transpose.
    In an orientation index, 4 is the transpose, 2 the vertical flip and 1 the horizontal flip.
    """
    parity_signs = np.float32(-1) ** np.arange(_FREQUENCY_COUNT, dtype=np.float32)
    flips = [
        np.outer(parity_signs**vertical, parity_signs**horizontal)
        for vertical in (0, 1)
        for horizontal in (0, 1)
    ]
    transposes = (spectra, spectra.swapaxes(1, 2))
    return np.stack([transpose * flip for transpose in transposes for flip in flips], axis=1)


def _orient_pixels(pixels: FloatArray, orientation: int) -> FloatArray:
    """Apply an orientation index of `_expand_orientations` to (height, width) `pixels`."""
    if orientation & 4:
        pixels = pixels.T
    if orientation & 2:
        pixels = pixels[::-1]
    if orientation & 1:
        pixels = pixels[:, ::-1]
    return pixels


@cache
def _build_crop_bases() -> FloatArray:
    """Return (crops, 16, 32) matrices that crop a thumbnail along one axis and take its DCT."""
    sample_positions = (np.arange(_DCT_SIZE_PX) + 0.5) / _DCT_SIZE_PX
    dct_matrix = np.cos(np.pi * np.outer(np.arange(_FREQUENCY_COUNT), sample_positions))
    start_margins, end_margins = (
        grid.reshape(-1, 1) for grid in np.meshgrid(_CROP_MARGIN_FRACTIONS, _CROP_MARGIN_FRACTIONS)
    )
    crop_positions = start_margins + sample_positions * (1 - start_margins - end_margins)
    positions_px = (crop_positions * _THUMBNAIL_SIZE_PX - 0.5).clip(0, _THUMBNAIL_SIZE_PX - 1)
    distances_px = np.abs(positions_px[..., None] - np.arange(_THUMBNAIL_SIZE_PX))
    interpolation_weights = (1 - distances_px).clip(0)
    return np.asarray(dct_matrix @ interpolation_weights, np.float32)


def _get_uncropped_basis() -> FloatArray:
    """Return the (16, 32) basis with both margins 0, which is the middle one."""
    bases = _build_crop_bases()
    return np.asarray(bases[len(bases) // 2])


def _compute_crop_distance(pixels: FloatArray, orientation: int, signs: IntArray) -> int:
    """Return the Hamming distance from (16, 16) `signs` to the best crop of (32, 32) `pixels`.

    The search alternates between the horizontal and the vertical crop, from low to high cutoffs.
    """
    pixels = _orient_pixels(pixels, orientation)
    bases = _build_crop_bases()
    flat_bases = bases.reshape(len(bases), -1)
    row_basis = _get_uncropped_basis()
    for cutoff in _FREQUENCY_CUTOFFS:
        target = signs * _RADIAL_FREQUENCIES * (cutoff > _RADIAL_FREQUENCIES)
        column_basis = bases[(flat_bases @ (target.T @ row_basis @ pixels).ravel()).argmax()]
        row_basis = bases[(flat_bases @ (target @ column_basis @ pixels.T).ravel()).argmax()]
    crop_spectrum = row_basis @ pixels @ column_basis.T
    return int(((crop_spectrum > 0) != (signs > 0)).sum())
