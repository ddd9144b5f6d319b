"""Grouping the records that must share a split, and finding conflicting splits and ids."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from equinet.annotations.identity import compute_fuzzy_id_key, normalize_identifier
from equinet.annotations.records import (
    Record,
    Split,
    ValidationIssue,
    partition_by_group,
    truncate_issues,
)
from equinet.data.fingerprint import FingerprintIndex
from equinet.io.skipped import MAX_LISTED_NAMES, format_list

_MAX_MIXED_SPECIES_FRACTION = 1 / 30  # of animal ids; up to this, conflicts are only notes


def assign_groups(records: Sequence[Record]) -> list[Record]:
    """Return `records` with `image_id` and `group` set.

    Records get the same group if a chain of shared animals, moments, clips or images links them.
    """
    thumbnails = {record.fingerprint: record.thumbnail for record in records if record.fingerprint}
    match_sets = FingerprintIndex(thumbnails).iter_matches(list(thumbnails.items()))
    image_ids = _label_connected_components(
        [fingerprint, *matches] for fingerprint, matches in zip(thumbnails, match_sets, strict=True)
    )
    records = [replace(r, image_id=image_ids.get(r.fingerprint, "")) for r in records]
    keys_by_record = [_list_group_keys(record) for record in records]
    groups_by_key = _label_connected_components(keys_by_record)
    return [
        replace(record, group=groups_by_key[keys[0]])
        for record, keys in zip(records, keys_by_record, strict=True)
    ]


def _list_group_keys(record: Record) -> list[str]:
    """Return the keys that link `record` to others. Splits hash them, so they must not change."""
    keys = [f"photo {record.image_id}"] if record.image_id else []
    if record.animal_id:
        keys.append(f"animal {compute_fuzzy_id_key(record.animal_id)}")
    elif record.moment_id:  # With animal ids, each animal's moments may be numbered from 1.
        keys.append(f"moment {record.moment_id}")
    if record.clip_id:
        keys.append(f"clip {normalize_identifier(record.clip_id)}")
    return keys or [record.source_location]


def _label_connected_components(key_lists: Iterable[Sequence[str]]) -> dict[str, str]:
    """Map each key to the smallest key of its component. The keys in one list are connected."""
    from scipy.cluster.hierarchy import DisjointSet

    components = DisjointSet()
    for keys in key_lists:
        for key in keys:
            components.add(key)
            components.merge(keys[0], key)
    component_labels: dict[str, str] = {}
    for component in components.subsets():
        component_labels |= dict.fromkeys(component, min(component))
    return component_labels


def find_split_conflicts(records: Sequence[Record]) -> tuple[list[ValidationIssue], list[str]]:
    """Return the issues and notes for groups that the `split` column puts in several splits.

    A group of background images is only a note: no animal can leak, and training picks one split.
    """
    issues, warnings = [], []
    for group_records in partition_by_group(records).values():
        first_records: dict[Split, Record] = {
            record.split: record for record in reversed(group_records) if record.split
        }
        if len(first_records) < 2:
            continue
        first, second, *_ = first_records.values()
        conflict = (
            f"{_describe_link(first, second)} is in {first.split} here and in {second.split} at "
            f"{second.source_location}"
        )
        if all(record.is_background for record in group_records):
            message = f"{conflict}; training uses one side"
            warnings.append(ValidationIssue(first.source_location, "split", message))
        else:
            message = f"{conflict}; keep it on one side"
            issues.append(ValidationIssue(first.source_location, "split", message))
    return issues, _format_notes(warnings)


def _describe_link(first: Record, second: Record) -> str:
    """Return what two records of one group share, as the subject of a message."""
    first_id, second_id = first.animal_id, second.animal_id
    if first_id and first_id == second_id:
        return f"animal {first_id!r}"
    if first_id and second_id and compute_fuzzy_id_key(first_id) == compute_fuzzy_id_key(second_id):
        return f"what may be one animal, spelt {first_id!r} and {second_id!r},"
    if first.image_id and first.image_id == second.image_id:
        return f"one photo, or a copy of it under two names ({first.name}, {second.name}),"
    if first.clip_id and first.clip_id == second.clip_id:
        return f"clip {first.clip_id!r}"
    return "one animal or clip, or one photo under two names,"


def describe_shared_clips(records: Sequence[Record]) -> list[str]:
    """Return a note if a `clip_id` joins several animals, as per-animal clip numbers would."""
    animals_by_clip: dict[str, set[str]] = defaultdict(set)
    for record in records:
        if record.clip_id and record.animal_id:
            animals_by_clip[record.clip_id].add(record.animal_id)
    shared_clips = [repr(clip) for clip, animals in animals_by_clip.items() if len(animals) > 1]
    note = (
        f"Animals that share a clip_id stay on one side of a split: {format_list(shared_clips)}. "
        "If these are different clips, give each a unique clip_id."
    )
    return [note] if shared_clips else []


def describe_similar_animal_ids(records: Sequence[Record]) -> list[str]:
    """Return a note if different animal ids have the same `compute_fuzzy_id_key`."""
    ids_by_key: dict[str, list[str]] = defaultdict(list)
    for animal_id in dict.fromkeys(record.animal_id for record in records if record.animal_id):
        ids_by_key[compute_fuzzy_id_key(animal_id)].append(animal_id)
    pairs = [f"{ids[0]!r} and {ids[1]!r}" for ids in ids_by_key.values() if len(ids) > 1]
    note = (
        f"Ids that look alike count as two animals, on one side of a split: {format_list(pairs)}."
    )
    return [note] if pairs else []


def find_species_conflicts(records: Sequence[Record]) -> tuple[list[ValidationIssue], list[str]]:
    """Return the issues and notes for animal ids that occur with several species.

    A rare conflict within one sheet is only a note: the id may denote a stable or similar animals.
    """
    first_records: dict[str, dict[str, Record]] = defaultdict(dict)  # by animal id, then species
    for record in records:
        if record.animal_id and record.species:
            first_records[record.animal_id].setdefault(record.species, record)
    conflicts = [
        list(records_by_species.values())
        for records_by_species in first_records.values()
        if len(records_by_species) > 1
    ]
    is_rare = len(conflicts) <= _MAX_MIXED_SPECIES_FRACTION * len(first_records)
    issues, warnings = [], []
    for first, second, *_ in conflicts:
        message = (
            f"{second.animal_id!r} has species {second.species} here and {first.species} at "
            f"{first.source_location}; correct the species, or give each animal an id of its own"
        )
        issue = ValidationIssue(second.source_location, "animal_id", message)
        if is_rare and first.sheet_path == second.sheet_path:
            warnings.append(issue)
        else:
            issues.append(issue)
    return issues, _format_notes(warnings)


def _format_notes(warnings: list[ValidationIssue]) -> list[str]:
    return list(map(str, truncate_issues(warnings, MAX_LISTED_NAMES + 1)))
