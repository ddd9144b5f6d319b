"""Grimace scales: the graded items, and the part of the face that each item is graded from."""

from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any

from equinet.anatomy.definitions import load_definition, parse_string, parse_strings
from equinet.anatomy.pose import VIEWS, View


class DegradationType(StrEnum):
    """An image defect that prevents a region from being graded. The values appear in outputs."""

    OCCLUDED = "covered"
    TRUNCATED = "cut off"
    BLURRED = "blurred"
    UNDEREXPOSED = "too dark"


@dataclass(frozen=True)
class Item:
    """One graded sign of pain.

    Equality ignores `title`, `grades` and `aliases`, so that the scale stored with a model still
    equals that scale after it is reworded.

    Attributes:
        name: The identifier, which is also the item's column name.
        title: The display name.
        part: The part of the face that the item is graded from, such as "ear".
        views: The views in which the item can be graded.
        grades: The description of each grade, starting at grade 0.
        aliases: Other column names that are accepted for the item.
    """

    name: str
    title: str = field(compare=False)
    part: str
    views: tuple[View, ...]
    grades: tuple[str, ...] = field(compare=False)
    aliases: tuple[str, ...] = field(compare=False)


@dataclass(frozen=True)
class Scale:
    """A grimace scale.

    Attributes:
        name: The identifier of the scale.
        items: The items, in the order of the last axis of every grade array.
        max_grade: The highest grade, which is the same for every item.
        definition: The YAML content that the scale was parsed from.
    """

    name: str
    items: tuple[Item, ...]
    max_grade: int
    definition: dict[str, Any] = field(compare=False, repr=False)

    @classmethod
    def load(cls, name: str, base_directory: Path = Path()) -> Scale:
        """Load a built-in scale by name, or a YAML file by path relative to `base_directory`."""
        return load_definition("scale", name, cls.from_definition, base_directory)

    @classmethod
    def from_definition(cls, definition: dict[str, Any]) -> Scale:
        """Parse the content of a scale's YAML file."""
        items = tuple(_parse_item(name, entry) for name, entry in definition["items"].items())
        grade_counts = sorted({len(item.grades) for item in items})
        if len(grade_counts) != 1 or grade_counts[0] < 2:
            raise ValueError(
                "every item needs the same number of grades, two or more, but the lengths of "
                f"`grades` are {grade_counts}"
            )
        return cls(parse_string(definition["name"]), items, grade_counts[0] - 1, definition)

    @property
    def item_names(self) -> tuple[str, ...]:
        return tuple(item.name for item in self.items)


def _parse_item(name: object, entry: dict[str, Any]) -> Item:
    return Item(
        name=parse_string(name),
        title=parse_string(entry.get("title", name)),
        part=parse_string(entry["region"]),
        views=tuple(map(View, parse_strings(entry.get("views", VIEWS)))),
        grades=parse_strings(entry["grades"]),
        aliases=parse_strings(entry.get("aliases", ())),
    )
