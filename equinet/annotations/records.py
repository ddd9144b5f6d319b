"""The typed rows of a dataset, and the issues found while validating them."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path

import numpy as np

from equinet.anatomy.head import Head
from equinet.anatomy.scale import Scale
from equinet.anatomy.scheme import Scheme
from equinet.annotations.identity import normalize_identifier, normalize_species
from equinet.errors import EquinetError
from equinet.geometry.arrays import FloatArray
from equinet.io.json_keys import declare_json_key
from equinet.io.skipped import MAX_LISTED_NAMES

MAX_LISTED_ISSUES = 60
# The parts that vary between messages of one template: quoted cells, paths, file names and numbers.
_MESSAGE_ARGUMENT_PATTERN = re.compile(
    r"""'[^']*'|"[^"]*"|(?<!\S)\S*[/\\\d]\S*|(?<!\S)\S+\.\w\S*"""
)


class Stage(StrEnum):
    """The four pipeline stages, in execution order."""

    DETECTOR = "detector"
    POSE = "pose"
    LANDMARKS = "landmarks"
    PAIN = "pain"


class Split(StrEnum):
    """The subsets of a dataset."""

    TRAIN = "train"
    VAL = "val"
    TEST = "test"


@dataclass(frozen=True, eq=False)
class Record:
    """One row of a sheet: an image and the labels of one head in it.

    `size`, `fingerprint`, `thumbnail`, `image_id` and `group` are set by `equinet.data.validation`.

    Attributes:
        image_path: The image file, resolved against the sheet's directory.
        name: The `image` cell, with forward slashes.
        source_location: The sheet path and row number, for messages.
        head: The row's box, pose, landmarks and grades.
        animal_id: Identifies the animal.
        species: The normalized species name.
        split: The split given in the sheet, or assigned by `equinet.data.splits`.
        moment_id: Equal for images of one animal that were taken at the same moment.
        mask_path: The segmentation mask file.
        is_background: Whether the image is labelled as showing no equine.
        label_source: `observer`, `model` or `drawn`.
        user_columns: The user-defined cells, under names that do not clash with output columns.
        rater: Who labelled the row. None after `merge_rater_records`.
        ratings: Each rater's name and (items,) grades, set by `merge_rater_records`.
        target: 1 for the positive class of a `Target`, and 0 for the negative class.
        detected_head: The head that a model predicted, if the row has no box.
        size: The (width, height) of the upright image, in pixels.
        fingerprint: The perceptual hash of the image; see `equinet.data.fingerprint`.
        group: The unit of a split: the animal, merged with any others that share an image, a
            moment or a clip with it.
        sheet_path: The sheet path without the row number.
        image_id: Equal for rows that show the same image or copies of it.
        thumbnail: Grayscale pixels for detecting cropped copies; see `equinet.data.fingerprint`.
        clip_id: Equal for the frames of one video clip. Its cell is also in `user_columns`.
    """

    image_path: Path
    name: str
    source_location: str
    head: Head = field(default_factory=Head)
    animal_id: str | None = None
    species: str | None = None
    split: Split | None = None
    moment_id: str | None = None
    mask_path: Path | None = None
    is_background: bool = False
    label_source: str = "observer"
    user_columns: dict[str, str] = field(default_factory=dict)
    rater: str | None = None
    ratings: tuple[tuple[str, FloatArray], ...] = ()
    target: int | None = None
    detected_head: Head | None = None
    size: tuple[int, int] = (0, 0)
    fingerprint: str = ""
    group: str = ""
    sheet_path: str = ""
    image_id: str = ""
    thumbnail: bytes = field(default=b"", repr=False)
    clip_id: str | None = None

    @property
    def identity_cells(self) -> dict[str, str | None]:
        """The cells that identify the animal, by column name. They are copied to outputs."""
        cells = {"animal_id": self.animal_id, "species": self.species, "moment_id": self.moment_id}
        return cells | {"clip_id": self.clip_id} if self.clip_id else cells

    @property
    def has_predicted_grades(self) -> bool:
        """Whether the grades are equinet predictions that no person has confirmed."""
        return self.label_source == "model" and self.head.grade_conf is not None

    def has_labels_for(self, stage: Stage) -> bool:
        """Return whether the row has the label that `stage` predicts."""
        head = self.head
        match stage:
            case Stage.DETECTOR:
                return head.box is not None or self.is_background
            case Stage.POSE:
                return head.pose is not None
            case Stage.LANDMARKS:
                return head.landmarks is not None
            case Stage.PAIN:
                return head.grades is not None


@dataclass(frozen=True)
class ValidationIssue:
    """An error in a dataset.

    Attributes:
        location: The sheet path, followed by the row number if the error is in one row.
        column: The column name, or "" if the error is not in one column.
        message: The error and its remedy.
    """

    location: str = declare_json_key("place")
    column: str = declare_json_key("column")
    message: str = declare_json_key("message")

    def __str__(self) -> str:
        column = f", column {self.column}" if self.column else ""
        return f"{self.location}{column}: {self.message}"


def truncate_issues(
    issues: Sequence[ValidationIssue], limit: int = MAX_LISTED_ISSUES
) -> list[ValidationIssue]:
    """Return `issues`, abbreviated if there are more than `limit`.

    The abbreviation lists the first few issues of each message template and counts the others.
    """
    if len(issues) <= limit:
        return list(issues)
    issues_by_template: dict[str, list[ValidationIssue]] = defaultdict(list)
    for issue in issues:
        issues_by_template[_MESSAGE_ARGUMENT_PATTERN.sub("", issue.message)].append(issue)
    truncated_issues = []
    for similar_issues in issues_by_template.values():
        truncated_issues += similar_issues[:MAX_LISTED_NAMES]
        if omitted_issues := similar_issues[MAX_LISTED_NAMES:]:
            message = f"and {len(omitted_issues):,} more like it, from here on"
            truncated_issues.append(ValidationIssue(omitted_issues[0].location, "", message))
    if omitted_issues := truncated_issues[limit:]:
        message = "and more of other kinds, from here on"
        truncated_issues[limit:] = [ValidationIssue(omitted_issues[0].location, "", message)]
    return truncated_issues


def raise_for_issues(issues: Sequence[ValidationIssue]) -> None:
    """Raise one EquinetError that lists `issues`, unless `issues` is empty."""
    if issues:
        heading = f"{len(issues)} problem(s) in the data:"
        raise EquinetError("\n  ".join([heading, *map(str, truncate_issues(issues))]))


@dataclass(frozen=True)
class LabelSet:
    """A dataset: its records and the definitions that their arrays are indexed by.

    Attributes:
        records: The rows.
        scheme: Defines the order of each head's landmarks.
        scale: Defines the order of each head's grades.
        notes: Warnings about skipped or suspicious data that do not make the dataset invalid.
    """

    records: tuple[Record, ...]
    scheme: Scheme
    scale: Scale
    notes: tuple[str, ...] = ()

    @property
    def label_source(self) -> str:
        """The source of the grades: `observer` only if people assigned all of them."""
        sources = {r.label_source for r in self.records if r.has_labels_for(Stage.PAIN)}
        return min(sources - {"observer"}, default="observer")

    @property
    def is_synthetic(self) -> bool:
        """Whether any record is of a synthetic image."""
        return any(record.label_source == "drawn" for record in self.records)

    def filter_by_species(self, species: str | None) -> LabelSet:
        """Return the records of `species` and the background records, or all if it is None."""
        if species is None:
            return self
        species = normalize_species(species) or species
        if not any(record.species == species for record in self.records):
            available_species = sorted({r.species for r in self.records if r.species})
            raise EquinetError(
                f"no row has species {species!r}; the `species` column holds "
                f"{', '.join(available_species) or 'nothing'}"
            )
        return replace(
            self, records=tuple(r for r in self.records if r.species == species or r.is_background)
        )

    def convert_to_scale(self, scale: Scale) -> LabelSet:
        """Return the dataset with its grades reindexed to the items of `scale`, matched by name."""
        item_names = self.scale.item_names
        source_indices = [
            item_names.index(name) if name in item_names else -1 for name in scale.item_names
        ]

        def reindex_grades(grades: FloatArray) -> FloatArray:
            return np.append(grades, np.nan)[source_indices]  # Index -1 selects the NaN.

        def convert_record(record: Record) -> Record:
            if record.head.grades is None:
                return record
            grades = reindex_grades(record.head.grades)
            head = replace(record.head, grades=None if np.isnan(grades).all() else grades)
            ratings = tuple(
                (rater, reindex_grades(rater_grades)) for rater, rater_grades in record.ratings
            )
            return replace(record, head=head, ratings=ratings)

        return replace(self, records=tuple(map(convert_record, self.records)), scale=scale)


def normalize_id_spellings(records: Sequence[Record]) -> list[Record]:
    """Return `records` with each animal, moment, clip and rater spelled as in its first row.

    Afterwards these identifiers can be compared with `==`.
    """
    first_spellings: dict[tuple[str, str], str] = {}

    def get_first_spelling(column: str, identifier: str | None) -> str | None:
        if not identifier:
            return identifier
        return first_spellings.setdefault((column, normalize_identifier(identifier)), identifier)

    return [
        replace(
            record,
            animal_id=get_first_spelling("animal_id", record.animal_id),
            moment_id=get_first_spelling("moment_id", record.moment_id),
            clip_id=get_first_spelling("clip_id", record.clip_id),
            rater=get_first_spelling("rater", record.rater),
        )
        for record in records
    ]


def compute_new_data_weight(groups: Sequence[str], half_weight_animal_count: float) -> float:
    """Return the weight in [0, 1) of new training data relative to the initial model.

    Each animal counts as the square root of its number of rows, since its images are correlated.

    Args:
        groups: The `Record.group` of each new row.
        half_weight_animal_count: The number of animals with one row each that gives weight 0.5.
    """
    effective_count = sum(float(np.sqrt(row_count)) for row_count in Counter(groups).values())
    return effective_count / (effective_count + half_weight_animal_count)


def partition_by_group(records: Sequence[Record]) -> dict[str, list[Record]]:
    """Return the records of each `Record.group`, in their original order."""
    records_by_group: dict[str, list[Record]] = defaultdict(list)
    for record in records:
        records_by_group[record.group].append(record)
    return dict(records_by_group)
