"""Hummel IV-B: the mean shape of each view, as a baseline for the other landmarkers."""

from equinet.anatomy.pose import View
from equinet.baseline.landmarker import MEAN_SHAPE_KEY, PerViewLandmarker
from equinet.geometry.arrays import FloatArray, ImageArray


class MeanShapeLandmarker(PerViewLandmarker):
    """Predicts the view's mean shape relative to the box, whatever the image shows."""

    kind = "mean_shape"

    def predict_shape(self, view: View, gray_image: ImageArray) -> FloatArray:
        return self.get_arrays_with_prefix(view)[MEAN_SHAPE_KEY]
