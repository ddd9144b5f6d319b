"""The file beside predictions.csv that names the model which wrote it."""

import json
import zlib
from pathlib import Path

from equinet.errors import EquinetError
from equinet.io.files import write_json
from equinet.storage.model_directory import STARTER, STARTER_DIRECTORY, ModelDirectory

_FILE_NAME = "labelled_by.json"


def write_origin(sheet_path: Path, model: ModelDirectory) -> None:
    """Record that `model` made the labels in `sheet_path`."""
    location = STARTER if model.path == STARTER_DIRECTORY else str(model.path.resolve())
    origin = {"sheet": sheet_path.name, "model": location, "checksum": _compute_checksum(model)}
    write_json(sheet_path.with_name(_FILE_NAME), origin)


def find_origin_model(sheet_path: Path) -> ModelDirectory | None:
    """Return the model that wrote `sheet_path`; None if it is unrecorded, moved or changed."""
    try:
        origin = json.loads(sheet_path.with_name(_FILE_NAME).read_bytes())
        if origin["sheet"] != sheet_path.name:
            return None
        model = ModelDirectory.from_path(origin["model"])
        return model if origin["checksum"] == _compute_checksum(model) else None
    except OSError, ValueError, LookupError, TypeError, EquinetError:
        return None


def _compute_checksum(model: ModelDirectory) -> int:
    """Return the CRC-32 of model.json, which lists the checksums of all the other files."""
    return zlib.crc32((model.path / "model.json").read_bytes())
