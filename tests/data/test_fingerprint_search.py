"""The indexes give the same results as an exhaustive comparison."""

import cv2
import numpy as np
import pytest

from equinet.data.fingerprint import (
    _MAX_CROP_CANDIDATES,
    _MAX_CROPPED_HAMMING_DISTANCE,
    _MIN_COARSE_CORRELATION,
    FingerprintIndex,
    _compute_crop_distance,
    _compute_weights,
    _decode_signs,
    _decode_thumbnail,
    _expand_orientations,
    _flatten_coarse_frequencies,
    compute_fingerprint,
    compute_thumbnail,
)
from equinet.data.fingerprint_search import (
    GROUP_SIZE,
    MAX_HAMMING_DISTANCE,
    CorrelationIndex,
    HammingIndex,
)
from equinet.io.image import ImagePyramid


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("distance", [0, 1, MAX_HAMMING_DISTANCE, MAX_HAMMING_DISTANCE + 1])
def test_hamming_index_finds_exactly_the_near_fingerprints(rng, distance):
    signs = rng.choice([-1, 1], (300, 256))
    queries = signs.copy()
    for query in queries:
        query[rng.choice(256, distance, replace=False)] *= -1
    queries[0] = signs[0]
    queries[0, 1 : 1 + distance] *= -1  # the worst case: each differing bit in another chunk
    pairs = HammingIndex(signs.reshape(-1, 16, 16)).find_matches(queries.reshape(-1, 16, 16))
    expected = list(range(300)) if distance <= MAX_HAMMING_DISTANCE else []
    assert [indices.tolist() for indices in pairs] == [expected, expected]


@pytest.mark.parametrize("count", [GROUP_SIZE, 19 * GROUP_SIZE])
def test_group_maxima_equal_exhaustive_correlation(rng, count):
    signs, queries = rng.choice([-1, 1], (count, 16, 16)), rng.standard_normal((5, 16, 16))
    correlations = np.einsum("qoij,nij->qon", _expand_orientations(queries), signs)
    expected = correlations.reshape(5, 8, -1, GROUP_SIZE).max(axis=(1, 3))
    maxima = CorrelationIndex(signs).compute_group_maxima(queries)
    np.testing.assert_allclose(maxima, expected, atol=1e-3)


def build_query(pixels):
    image = ImagePyramid.from_array(np.ascontiguousarray(pixels))
    return compute_fingerprint(image), compute_thumbnail(image)


def generate_similar_images(rng, count):
    """Return grayscale images with one background, so that many pairs are candidates."""
    background = cv2.resize(rng.random((6, 6)), (96, 96), interpolation=cv2.INTER_CUBIC)
    textures = (cv2.resize(rng.random((20, 20)), (96, 96)) for _ in range(count))
    return [(120 * (background + texture)).clip(0, 255).astype(np.uint8) for texture in textures]


def search_exhaustively(fingerprints, fingerprint, thumbnail):
    stored_signs = np.array([_decode_signs(stored) for stored in fingerprints])
    (signs,) = _expand_orientations(_decode_signs(fingerprint)[None])
    coarse_spectra = _flatten_coarse_frequencies(signs * _compute_weights([thumbnail])[0])
    correlations = (
        coarse_spectra
        @ _flatten_coarse_frequencies(stored_signs).T
        / np.abs(coarse_spectra[0]).sum()
    )
    is_copy = (signs[:, None] != stored_signs).sum(axis=(2, 3)) <= MAX_HAMMING_DISTANCE
    matches = {fingerprints[index] for index in np.nonzero(is_copy)[1]}
    correlations[is_copy] = 0
    for flat_index in np.argsort(-correlations.ravel())[:_MAX_CROP_CANDIDATES]:
        orientation, index = divmod(flat_index, len(fingerprints))
        distance = _compute_crop_distance(
            _decode_thumbnail(thumbnail), orientation, stored_signs[index]
        )
        is_crop = distance <= _MAX_CROPPED_HAMMING_DISTANCE
        if is_crop and correlations[orientation, index] > _MIN_COARSE_CORRELATION:
            matches.add(fingerprints[index])
    return matches


def test_matches_equal_exhaustive_search(rng):
    images = generate_similar_images(rng, 300)
    crops = [np.rot90(image[3:, :-2], index) for index, image in enumerate(images[:60])]
    all_queries = list(map(build_query, images + crops))
    fingerprints, queries = [fingerprint for fingerprint, _ in all_queries], all_queries[::3]
    matches = list(FingerprintIndex(fingerprints).iter_matches(queries))
    assert matches == [search_exhaustively(fingerprints, *query) for query in queries]
    assert sum(len(match) == 2 for match in matches) >= 20  # of 40 crops and their originals


def test_empty_index_matches_nothing(rng):
    queries = list(map(build_query, generate_similar_images(rng, 2)))
    assert list(FingerprintIndex([]).iter_matches(queries)) == [set(), set()]


def test_query_without_thumbnail_matches_its_fingerprint(rng):
    fingerprints = [build_query(image)[0] for image in generate_similar_images(rng, 2)]
    matches = FingerprintIndex(fingerprints).iter_matches([(fingerprints[0], b""), ("", b"")])
    assert list(matches) == [{fingerprints[0]}, set()]
