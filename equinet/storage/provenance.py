"""What a stage was fitted on, so that none of it is counted when the stage is evaluated."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from equinet.annotations.identity import compute_fuzzy_id_key, normalize_species
from equinet.annotations.records import Record
from equinet.data.fingerprint import FingerprintIndex
from equinet.geometry.arrays import BoolArray

UNKNOWN_SPECIES = "unknown"


@dataclass(frozen=True)
class Provenance:
    """What a stage was fitted on, including what is behind its initial weights and its labels.

    Attributes:
        fingerprints: Perceptual hashes of the photos.
        animal_ids: Their `animal_id` values.
        species: Their species.
        has_unknown_origin: Whether some labels came from a model whose training data are unknown.
        donkified_fraction: The largest fraction of training images that any of these fits warped
            to a donkey's proportions. None if a stored model does not record it.
    """

    fingerprints: frozenset[str] = frozenset()
    animal_ids: frozenset[str] = frozenset()
    species: frozenset[str] = frozenset()
    has_unknown_origin: bool = False
    donkified_fraction: float | None = 0.0

    @classmethod
    def from_records(cls, records: Sequence[Record]) -> Provenance:
        """Return the provenance of a fit on `records` alone."""
        return cls(
            frozenset(record.fingerprint for record in records),
            frozenset(record.animal_id for record in records if record.animal_id),
            frozenset(
                record.species or UNKNOWN_SPECIES for record in records if not record.is_background
            ),
        )

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Provenance:
        """Parse the content of seen.json."""
        return cls(
            frozenset(stored["fingerprints"]),
            frozenset(stored["animals"]),
            frozenset(normalize_species(name) or UNKNOWN_SPECIES for name in stored["species"]),
            stored["unknown_origin"],
            stored["donkified_fraction"],
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the content of seen.json."""
        return {
            "fingerprints": sorted(self.fingerprints),
            "animals": sorted(self.animal_ids),
            "species": sorted(self.species),
            "unknown_origin": self.has_unknown_origin,
            "donkified_fraction": self.donkified_fraction,
        }

    def __or__(self, other: Provenance) -> Provenance:
        fractions = self.donkified_fraction, other.donkified_fraction
        max_fraction = max(fraction or 0.0 for fraction in fractions)
        return Provenance(
            self.fingerprints | other.fingerprints,
            self.animal_ids | other.animal_ids,
            self.species | other.species,
            self.has_unknown_origin or other.has_unknown_origin,
            max_fraction or (None if None in fractions else 0.0),
        )

    def compute_seen_mask(
        self, records: Sequence[Record], among: Sequence[Record] = ()
    ) -> BoolArray:
        """Return (records,) whether the stage has seen each record's image or its animal.

        An animal is recognized by its id, or by any image of it in `records` or in `among`.
        """
        candidates = list(dict.fromkeys([*records, *among]))
        seen_id_keys = set(map(compute_fuzzy_id_key, self.animal_ids))
        seen_groups = {
            record.group
            for record in candidates
            if record.animal_id and compute_fuzzy_id_key(record.animal_id) in seen_id_keys
        }
        unmatched_records = [
            record
            for record in candidates
            if record.fingerprint and record.group not in seen_groups
        ]
        queries = [(record.fingerprint, record.thumbnail) for record in unmatched_records]
        all_matches = FingerprintIndex(self.fingerprints).iter_matches(queries)
        for record, matches in zip(unmatched_records, all_matches, strict=True):
            if matches:
                seen_groups.add(record.group)
        return np.array([record.group in seen_groups for record in records], dtype=bool)
