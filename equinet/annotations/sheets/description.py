"""`dataset.yaml`: the user's settings for reading the sheets in a directory."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path

from equinet.anatomy.definitions import load_yaml, parse_string, parse_strings
from equinet.annotations.sheets.row import LABEL_SOURCES
from equinet.errors import EquinetError

DESCRIPTION_FILE_NAME = "dataset.yaml"


@dataclass(frozen=True)
class DatasetDescription:
    """The keys of `dataset.yaml`.

    Attributes:
        scheme: A built-in name or a path; None to infer the scheme from the header.
        scale: A built-in name or a path; None to infer the scale from the header.
        label_source: The default for rows without a `label_source` cell.
        columns: Maps a header in the sheet to the header that it is read as.
        not_graded: Additional cell values that mean "not graded", such as `9`.
    """

    scheme: str | None = None
    scale: str | None = None
    label_source: str = "observer"
    columns: Mapping[str, str] = field(default_factory=dict)
    not_graded: tuple[str, ...] = ()

    @classmethod
    def load(cls, directory: Path) -> DatasetDescription:
        """Read the file in `directory`, or return the defaults if there is none."""
        path = directory / DESCRIPTION_FILE_NAME
        valid_keys = [entry.name for entry in fields(cls)]
        content = (load_yaml(path) if path.exists() else None) or {}
        if not isinstance(content, dict) or set(content) - set(valid_keys):
            key_list = ", ".join(f"`{key}`" for key in valid_keys)
            raise EquinetError(f"{path}: must be a mapping whose keys are among {key_list}")
        raw_columns = content.pop("columns", None) or {}
        raw_not_graded = content.pop("not_graded", ())
        if not isinstance(raw_columns, dict):
            raise EquinetError(f"{path}: `columns` must be a mapping, such as `index: image`")
        try:
            columns = {
                parse_string(header): parse_string(mapped_header)
                for header, mapped_header in raw_columns.items()
            }
            not_graded = parse_strings(raw_not_graded)
        except ValueError as error:
            raise EquinetError(f"{path}: in `columns` or `not_graded`: {error}") from error
        string_fields = {key: str(value) for key, value in content.items() if value is not None}
        label_source = string_fields.get("label_source", "observer")
        if label_source not in LABEL_SOURCES:
            raise EquinetError(
                f"{path}: `label_source` must be one of {', '.join(LABEL_SOURCES)}, "
                f"got {label_source!r}"
            )
        return cls(**string_fields, columns=columns, not_graded=not_graded)
