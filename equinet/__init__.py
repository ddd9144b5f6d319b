"""Grade signs of pain on the faces of horses and donkeys."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from equinet.version import __version__ as __version__

if TYPE_CHECKING:
    from equinet.datamodule import EquineDataModule as EquineDataModule
    from equinet.models.detector.module import DetectorModule as DetectorModule
    from equinet.models.landmarks.module import LandmarkModule as LandmarkModule
    from equinet.models.pain.module import PainModule as PainModule
    from equinet.models.pose.module import PoseModule as PoseModule
    from equinet.pipeline.pipeline import Pipeline as Pipeline
    from equinet.training.saving import save_model as save_model

_MODULE_BY_EXPORT = {
    "Pipeline": "pipeline.pipeline",
    "EquineDataModule": "datamodule",
    "DetectorModule": "models.detector.module",
    "PoseModule": "models.pose.module",
    "LandmarkModule": "models.landmarks.module",
    "PainModule": "models.pain.module",
    "save_model": "training.saving",
}

# Each of these libraries would otherwise reach the network as it loads.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("NO_ALBUMENTATIONS_UPDATE", "1")


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `equinet --help` loads neither NumPy nor torch.
    if name not in _MODULE_BY_EXPORT:
        raise AttributeError(f"module 'equinet' has no attribute {name!r}")
    return getattr(import_module(f"equinet.{_MODULE_BY_EXPORT[name]}"), name)


def __dir__() -> list[str]:
    return [*_MODULE_BY_EXPORT, "__version__"]
