"""What training changed, and the runs that a model was built on."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from equinet.io.json_keys import declare_json_key


class TrainingEffect(StrEnum):
    """What a run did to a stage, an item or a target. Each value starts a sentence."""

    IMPROVED = "Improved"
    IMPROVED_BY_THRESHOLDS = "Improved by new thresholds alone"
    LEARNED = "Learnt"
    NO_SIGNIFICANT_CHANGE = "Trained further, with no clear change"
    REPLACED = "Replaced, with no clear difference from the earlier one"
    REPLACED_BY_WORSE = "Replaced as requested, although the earlier one was better"
    REPLACED_UNTESTED = "Replaced, although too few animals could compare it with the earlier one"
    RETAINED_NEW_WORSE = "Kept as it was, since the new one was worse"
    RETAINED_NO_GAIN = "Kept as it was, since the new one was not clearly better"
    RETAINED_UNTESTED = "Kept as it was, since too few animals could test a change"
    UPDATED_UNTESTED = "Changed only a little, since too few animals could test it"
    WITHHELD = "Cannot be graded"


RETAINED_EFFECTS = frozenset(
    [
        TrainingEffect.RETAINED_NO_GAIN,
        TrainingEffect.RETAINED_NEW_WORSE,
        TrainingEffect.RETAINED_UNTESTED,
    ]
)
"""Those after which the model still has the earlier stage or item."""


@dataclass(frozen=True)
class TrainingChange:
    """A `TrainingEffect` value on the stage, item or target `name`, with any figures."""

    name: str = declare_json_key("name")
    effect: str = declare_json_key("effect")
    detail: str = declare_json_key("detail", default="")


def describe_changes(changes: Sequence[TrainingChange]) -> list[str]:
    """Return one sentence for each effect that occurs in `changes`."""
    sentences = []
    for effect in TrainingEffect:
        subjects = [
            f"{change.name} ({change.detail})" if change.detail else change.name
            for change in changes
            if change.effect == effect
        ]
        if subjects:
            sentences.append(f"{effect}: {', '.join(subjects)}.")
    return sentences


@dataclass(frozen=True)
class RunSummary:
    """One training run. `change_descriptions` are from `describe_changes`."""

    image_count: int = declare_json_key("photos")
    animal_count: int = declare_json_key("animals")
    species: list[str] = declare_json_key("species")
    description: str = declare_json_key("description")
    change_descriptions: list[str] = declare_json_key("outcome")

    def __str__(self) -> str:
        species = ", ".join(self.species)
        data = f"{self.image_count:,} photos of {self.animal_count:,} animals ({species})."
        return " ".join(filter(None, [data, self.description, *self.change_descriptions]))
