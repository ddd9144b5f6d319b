"""Synthetic landmarks and random transforms for the anatomy and geometry tests."""

from hypothesis import strategies as st

from equinet.anatomy.head import Head
from equinet.anatomy.pose import View
from equinet.anatomy.scale import Scale
from equinet.anatomy.scheme import Scheme
from equinet.data.synthetic.head_model import SyntheticHead
from equinet.data.synthetic.landmarks import compute_face28_landmarks, compute_utrecht_landmarks
from equinet.geometry.affine import build_similarity_matrix

SCHEMES = {name: Scheme.load(name) for name in ("face28", "utrecht")}
FACE28 = SCHEMES["face28"]
SEEDS = st.integers(0, 10**6)
_LANDMARK_FUNCTIONS = {"face28": compute_face28_landmarks, "utrecht": compute_utrecht_landmarks}


def make_synthetic_head(view, scheme_name="face28", **grades):
    """Return a left-facing head with a pose and landmarks. Unspecified grades are 0."""
    yaw_degrees = {View.FRONTAL: 0, View.TILTED: 40, View.PROFILE: 85}[view]
    grades = dict.fromkeys(Scale.load("utrecht").item_names, 0) | grades
    synthetic_head = SyntheticHead(False, yaw_degrees, grades, 1.0)
    compute_landmarks = _LANDMARK_FUNCTIONS[scheme_name]
    return Head(pose=view.canonical_pose, landmarks=100 * compute_landmarks(synthetic_head, view))


def sample_similarity_matrix(rng, max_degrees=180):
    return build_similarity_matrix(
        source=rng.normal(size=2),
        target=rng.normal(0, 50, 2),
        scale=rng.uniform(0.3, 3),
        degrees=rng.uniform(-max_degrees, max_degrees),
    )
