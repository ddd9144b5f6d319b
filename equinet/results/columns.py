"""The columns of predictions.csv."""

from equinet.anatomy.measurements import MEASUREMENT_NAMES
from equinet.annotations.sheets.columns import BOX_COLUMNS, list_landmark_columns
from equinet.storage.model_directory import ModelDirectory

VIDEO_COLUMNS = ("time_s", "track")
TEXT_COLUMNS = ("image", "status", "animal_id", "species", "pose", "note", "label_source")


def list_prediction_columns(
    model_directory: ModelDirectory, extra_columns: tuple[str, ...] = ()
) -> list[str]:
    """Return the header of predictions.csv, with `extra_columns` after `label_source`."""
    item_names = model_directory.scale.item_names
    target_calibration = model_directory.target_calibration
    columns = [
        *("image", "head", "status", "animal_id", "species", "pose"),
        *item_names,
        *("total", "total_max", "mean_score"),
        *(target_calibration.columns if target_calibration else ()),
        *("note", "label_source"),
        *extra_columns,
        *("head_conf", "pose_conf"),
        *(f"{name}_conf" for name in item_names),
        *(f"{name}_score" for name in item_names),
        *MEASUREMENT_NAMES,
        *BOX_COLUMNS,
        *list_landmark_columns(model_directory.scheme, ("x", "y", "conf")),
    ]
    return list(dict.fromkeys(columns))
