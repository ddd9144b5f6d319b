"""Running the pose classifier, with a horizontal flip as test-time augmentation."""

from collections.abc import Sequence

import numpy as np

from equinet.geometry.arrays import FloatArray
from equinet.geometry.crops import Crop
from equinet.io.image import HeadCrop
from equinet.models.runtime import InferenceBackend


def predict_pose_probabilities(
    backend: InferenceBackend, head_crops: Sequence[HeadCrop]
) -> FloatArray:
    """Return (heads, 5) probabilities in the order of `POSES`, which a flip reverses."""
    inputs = []
    for head_crop in head_crops:
        crop = Crop.from_head_box(head_crop.box, backend.size, degrees=head_crop.rotation_degrees)
        inputs.append(head_crop.image.extract_crop(crop))
    pixels = np.stack(inputs)
    (probabilities,) = backend(pixels)
    (flipped_probabilities,) = backend(pixels[:, :, ::-1].copy())
    return (probabilities + flipped_probabilities[:, ::-1]) / 2
