"""The registry of methods. A model directory names one of these kinds, never code to run."""

from pkgutil import resolve_name

from equinet.stage import Method

METHODS = {
    "deep_detector": "equinet.models.detector.stage:DeepDetector",
    "deep_pose": "equinet.models.pose.stage:DeepPoseClassifier",
    "shared_pose": "equinet.models.shape_pose.stage:ShapePoseClassifier",
    "hog_svm": "equinet.baseline.pose:HogSvmPoseClassifier",
    "deep_landmarks": "equinet.models.landmarks.stage:DeepLandmarker",
    "ert": "equinet.baseline.ert:ErtLandmarker",
    "sdm": "equinet.baseline.sdm:SdmLandmarker",
    "mean_shape": "equinet.baseline.mean_shape:MeanShapeLandmarker",
    "asm": "equinet.baseline.asm:AsmLandmarker",
    "deep_pain": "equinet.models.pain.stage:DeepScorer",
    "svr": "equinet.baseline.svr.stage:SvrScorer",
    "arfap": "equinet.baseline.arfap.stage:ArfapScorer",
}


def import_method_class(kind: str) -> type[Method]:
    """Import the class of `kind`. Prediction thus loads only the methods of its model."""
    method_class: type[Method] = resolve_name(METHODS[kind])
    return method_class
