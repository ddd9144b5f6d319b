"""Hummel IV-A: pose classification by a class-weighted linear SVM on HOG features."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

import numpy as np

from equinet.anatomy.pose import POSES
from equinet.baseline.descriptors import compute_hog
from equinet.baseline.parallel import map_in_threads
from equinet.data.image_cache import load_head_crop
from equinet.data.protocols import StageData
from equinet.errors import EquinetError
from equinet.geometry import boxes
from equinet.geometry.arrays import FloatArray, compute_softmax
from equinet.geometry.crops import Crop
from equinet.io.image import HeadCrop
from equinet.stage import Method, PoseClassifier

if TYPE_CHECKING:
    from equinet.models.trainer_factory import TrainerFactory

# Keys of arrays.safetensors.
_WEIGHTS_KEY = "weights"
_BIAS_KEY = "bias"

_CROP_SIZE_PX = (96, 96)
_BOX_MARGIN_FRACTION = 0.05
_HOG_CELLS_PER_BLOCK = 4
_LOGIT_SCALE = 4.0  # Of the SVM's margins. The probabilities rank poses, and are not calibrated.
_ABSENT_POSE_BIAS = -1e3  # Gives probability 0 to a pose without training examples.


class HogSvmPoseClassifier(PoseClassifier):
    """A linear SVM on the HOG features of the head's box."""

    kind = "hog_svm"
    required_keys = (_WEIGHTS_KEY, _BIAS_KEY)

    def fit(
        self, data: StageData, trainers: TrainerFactory | None = None, start: Method | None = None
    ) -> Self:
        super().fit(data)
        head_crops = map(load_head_crop, data.records())
        example_pairs = map_in_threads(_build_mirrored_examples, head_crops)
        examples = [example for pair in example_pairs for example in pair]
        features, pose_indices = zip(*examples, strict=True)
        if len(set(pose_indices)) < 2:
            raise EquinetError(
                "pose.method=hog_svm needs at least two poses, but every training image is "
                "frontal; leave `pose` out of --stages"
            )
        weights, bias = _fit_linear_svm(np.stack(features), pose_indices)
        self.arrays = {_WEIGHTS_KEY: weights, _BIAS_KEY: bias}
        return self

    def predict(self, head_crops: Sequence[HeadCrop]) -> FloatArray:
        features = np.stack([_compute_features(head_crop) for head_crop in head_crops])
        margins = features @ self.arrays[_WEIGHTS_KEY].T + self.arrays[_BIAS_KEY]
        return compute_softmax(_LOGIT_SCALE * margins)


def _compute_features(head_crop: HeadCrop, flip: bool = False) -> FloatArray:
    margin_px = _BOX_MARGIN_FRACTION * boxes.compute_box_size(head_crop.box)
    crop = Crop.from_box_resized(boxes.expand_box(head_crop.box, margin_px), _CROP_SIZE_PX)
    pixels = head_crop.image.extract_crop(crop.flip_horizontal(flip))
    return compute_hog(pixels, _HOG_CELLS_PER_BLOCK)


def _build_mirrored_examples(head_crop: HeadCrop) -> list[tuple[FloatArray, int]]:
    """Return the features and the pose index of the head, and of its mirror image."""
    return [
        (_compute_features(head_crop), POSES.index(head_crop.pose)),
        (_compute_features(head_crop, flip=True), POSES.index(head_crop.pose.mirrored_pose)),
    ]


def _fit_linear_svm(
    features: FloatArray, pose_indices: Sequence[int]
) -> tuple[FloatArray, FloatArray]:
    """Return (5, features) weights and (5,) biases, also if some poses have no examples."""
    from sklearn.svm import LinearSVC

    svm = LinearSVC(C=0.1, class_weight="balanced", random_state=0).fit(features, pose_indices)
    # For two classes, scikit-learn stores only the decision function of the second.
    signs = np.array([-1, 1]) if len(svm.classes_) == 2 else np.ones(len(svm.classes_))
    weights = np.zeros((len(POSES), svm.coef_.shape[1]), np.float32)
    weights[svm.classes_] = signs[:, None] * svm.coef_
    bias = np.full(len(POSES), _ABSENT_POSE_BIAS)
    bias[svm.classes_] = signs * svm.intercept_
    return weights, bias
