"""The line of a report that names its data, its models and its date."""

from collections.abc import Iterable
from datetime import datetime

from equinet.annotations.records import LabelSet
from equinet.io.skipped import format_list


def format_provenance_line(dataset: LabelSet, model_names: Iterable[str] = ()) -> str:
    """Return `Data: <sheets> · Model: <model_names> · Date: <now>`, without the empty fields."""
    sheet_paths = list(dict.fromkeys(record.sheet_path for record in dataset.records))
    fields = {
        "Data": format_list(sheet_paths),
        "Model": ", ".join(model_names),
        "Date": f"{datetime.now():%Y-%m-%d %H:%M}",
    }
    return " · ".join(f"{label}: {value}" for label, value in fields.items() if value)
