"""Detection of images that occur more than once in a dataset."""

import filecmp
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from equinet.annotations.records import Record
from equinet.io.json_keys import declare_json_key
from equinet.io.skipped import format_list


@dataclass(frozen=True)
class DuplicateGroup:
    """Rows that show the same image.

    Attributes:
        images: The `image` cell of each row.
        source_locations: The sheet path and row number of each row.
        animal_ids: The distinct animal ids, sorted.
        splits: The distinct splits, sorted.
        is_byte_identical: True for identical files, and False for near-duplicates.
    """

    images: tuple[str, ...] = declare_json_key("images")
    source_locations: tuple[str, ...] = declare_json_key("places")
    animal_ids: tuple[str, ...] = declare_json_key("animals")
    splits: tuple[str, ...] = declare_json_key("splits")
    is_byte_identical: bool = declare_json_key("identical")

    def __str__(self) -> str:
        description = "Duplicates" if self.is_byte_identical else "Near-duplicates"
        for label, values in (("animals", self.animal_ids), ("splits", self.splits)):
            if len(values) > 1:
                description += f", across {label} {format_list(values)}"
        occurrences = [
            f"{image} ({location})"
            for image, location in zip(self.images, self.source_locations, strict=True)
        ]
        return f"{description}: {format_list(occurrences)}"


def find_duplicates(records: Sequence[Record]) -> list[DuplicateGroup]:
    """Return the groups of `records` that share an `image_id`.

    Rows of one file that all have distinct boxes are different heads, not duplicates.
    """
    records_by_image: dict[str, list[Record]] = defaultdict(list)
    for record in records:
        if record.image_id:
            records_by_image[record.image_id].append(record)
    return [
        _build_duplicate_group(image_records)
        for image_records in records_by_image.values()
        if _contains_duplicates(image_records)
    ]


def _contains_duplicates(records: list[Record]) -> bool:
    file_count = len({record.image_path for record in records})
    box_count = len({r.head.box.tobytes() for r in records if r.head.box is not None})
    return len(records) > 1 and (file_count > 1 or box_count < len(records))


def _build_duplicate_group(records: list[Record]) -> DuplicateGroup:
    first_path, *other_paths = (record.image_path for record in records)
    return DuplicateGroup(
        images=tuple(record.name for record in records),
        source_locations=tuple(record.source_location for record in records),
        animal_ids=tuple(sorted({record.animal_id for record in records if record.animal_id})),
        splits=tuple(sorted({record.split for record in records if record.split})),
        is_byte_identical=all(filecmp.cmp(first_path, path, shallow=False) for path in other_paths),
    )
