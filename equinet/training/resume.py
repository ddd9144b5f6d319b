"""The record of a run's settings and splits, which a resumed run must match."""

from collections.abc import Sequence
from pathlib import Path

import yaml

from equinet.anatomy.definitions import load_yaml
from equinet.annotations.records import LabelSet, Record, Split
from equinet.errors import EquinetError
from equinet.io.cache import compute_cache_key
from equinet.io.files import format_relative_path, write_text
from equinet.io.skipped import format_list
from equinet.io.table import open_table_writer, read_table
from equinet.storage.split_inheritance import SPLITS_FILE_NAME
from equinet.training.config import Config
from equinet.training.settings import SettingValues, collect_setting_specs

# These may change when a run is resumed. `data` is compared by content instead of by path.
_CHANGEABLE_SETTING_PREFIXES = ("data", "device", "workers", "wandb.", "description")
_CHANGEABLE_TRAINER_ARGUMENTS = ("devices", "num_nodes", "accelerator", "enable_progress_bar")
_SPLITS_COLUMNS = ("image", "animal_id", "split", "fold", "content")
_MAX_REPORTED_ROWS = 5


def write_or_verify_run_state(
    config: Config, dataset: LabelSet, folds: Sequence[LabelSet], output_directory: Path
) -> None:
    """Write config.yaml and splits.csv, or compare the run with them if they exist.

    Args:
        config: The settings of the run.
        dataset: All the records, with the splits of the final model.
        folds: The same records with the splits of each cross-validation fold, if there are any.
        output_directory: The run's directory.

    Raises:
        EquinetError: If a setting, a record or a split differs from the stored ones.
    """
    config_path = output_directory / "config.yaml"
    settings = _select_stored_settings(config)
    if config_path.exists():
        _reject_changes(_list_setting_changes(load_yaml(config_path), settings), output_directory)
    else:
        write_text(config_path, yaml.safe_dump(settings, sort_keys=False))

    splits_path = output_directory / SPLITS_FILE_NAME
    if splits_path.exists():
        _reject_changes(_list_record_changes(dataset.records, splits_path), output_directory)
    else:
        _write_splits(dataset.records, folds, splits_path)


def _reject_changes(changes: list[str], output_directory: Path) -> None:
    if changes:
        raise EquinetError(
            f"cannot resume {output_directory}: {format_list(changes)}. Revert the change, or "
            "choose another --out"
        )


def _select_stored_settings(config: Config) -> SettingValues:
    """Return the content of config.yaml: the effective settings, in the order of declaration."""
    effective_settings = config.get_effective_settings()
    return {
        name: effective_settings[name]
        for name in collect_setting_specs()
        if name in effective_settings and name not in ("out", "resume")
    }


def _list_setting_changes(stored_settings: SettingValues, settings: SettingValues) -> list[str]:
    old_values = _select_fixed_settings(stored_settings)
    new_values = _select_fixed_settings(settings)
    return [
        f"{name} was {old_values.get(name)} and is now {new_values.get(name)}"
        for name in new_values | old_values
        if old_values.get(name) != new_values.get(name)
    ]


def _select_fixed_settings(settings: SettingValues) -> SettingValues:
    """Return the settings that must not change on resume, with `trainer` flattened."""
    fixed_settings = {
        name: value
        for name, value in settings.items()
        if not name.startswith((*_CHANGEABLE_SETTING_PREFIXES, "trainer"))
    }
    for name, value in settings.get("trainer", {}).items():
        if name not in _CHANGEABLE_TRAINER_ARGUMENTS:
            fixed_settings[f"trainer.{name}"] = value
    return fixed_settings


def _list_record_changes(records: Sequence[Record], splits_path: Path) -> list[str]:
    stored_rows = list(read_table(splits_path, ["image"]).rows.values())
    if len(stored_rows) != len(records):
        return [f"the data had {len(stored_rows)} rows and now has {len(records)}"]

    edited_records = []
    reassigned_records = []
    for record, (_, _, split, *_, content_hash) in zip(records, stored_rows, strict=True):
        if content_hash != _compute_content_hash(record):
            edited_records.append(record)
        if split != record.split:
            reassigned_records.append(record)
    # Editing one record can move others to another split, so the edits are the cause to report.
    changed_records = (edited_records or reassigned_records)[:_MAX_REPORTED_ROWS]
    return [f"{record.source_location} has changed" for record in changed_records]


def _compute_content_hash(record: Record) -> str:
    """Hash the image and the labels of `record`. The order of the parts is stored data."""
    head = record.head
    metadata = (record.animal_id, record.species, record.label_source)
    labels = (head.box, head.pose, head.landmarks, head.grades)
    target = () if record.target is None else (record.target,)
    return compute_cache_key(record.fingerprint, *metadata, *labels, *target)


def _write_splits(records: Sequence[Record], folds: Sequence[LabelSet], path: Path) -> None:
    test_fold_by_location = {
        record.source_location: fold_number
        for fold_number, fold in enumerate(folds, start=1)
        for record in fold.records
        if record.split is Split.TEST
    }
    with open_table_writer(path, list(_SPLITS_COLUMNS)) as write_row:
        for record in records:
            write_row(
                {
                    "image": format_relative_path(record.image_path, path.parent),
                    "animal_id": record.animal_id,
                    "split": record.split,
                    "fold": test_fold_by_location.get(record.source_location),
                    "content": _compute_content_hash(record),
                }
            )
