"""Why an item has no grade, as a typed value that becomes a sentence only for display."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Any


class WithheldKind(Enum):
    """A cause for withholding a result, with the `str.format` templates of its sentence.

    Attributes:
        summary_template: The sentence without measurements.
        detail_template: The measurements, which follow in parentheses; empty if there are none.
    """

    # The head's pose and landmarks.
    NOT_IN_VIEW = ("not shown in the {view} view",)
    ALIGNMENT_FAILED = ("no eye and nostril to align the head by",)
    OUTSIDE_IMAGE = ("the {part} runs outside the photo",)
    PART_HIDDEN = ("the {part} is hidden",)
    ALL_PARTS_HIDDEN = ("no part of the face can be read",)

    # The image quality.
    PART_DEGRADED = ("the {part} cannot be read, and looks {degradation}",)
    HEAD_TOO_SMALL = ("too few pixels", "{size} from eye to nostril, needs {min_size:.0f}")
    RESOLUTION_TOO_LOW = (
        "too little detail, as in an enlarged or blurred photo",
        "like {size} pixels from eye to nostril, needs {min_size:.0f}",
    )

    # The model.
    NO_SCORER = ("no scorer was run",)
    NO_SCORE = ("this method cannot read it here",)
    NOT_VALIDATED = ("too few labels to validate the model",)
    LOW_KAPPA = ("the model is unreliable", "kappa {kappa:.2f} on animals set aside")
    INSIGNIFICANT_KAPPA = (
        "the model is unreliable",
        "kappa {kappa:.2f} on animals set aside, too few to rule out chance",
    )
    STORED_EXPLANATION = ("{explanation}",)  # Training wrote the sentence to the model directory.

    # Videos and moments.
    BLURRED_FRAME = ("the frame is blurred",)
    BLINK = ("a blink",)
    UNGRADED_IN_MOMENT = ("graded in none of the photos",)

    def __init__(self, summary_template: str, detail_template: str = "") -> None:
        self.summary_template = summary_template
        self.detail_template = detail_template


@dataclass(frozen=True)
class WithheldReason:
    """Why one result is withheld. `str(reason)` is the sentence that users see.

    Attributes:
        kind: The cause.
        values: The value of each placeholder in the templates of `kind`.
    """

    kind: WithheldKind
    values: Mapping[str, str | float] = field(default_factory=dict)

    @property
    def summary(self) -> str:
        """The sentence without the measurements, so that heads with one cause share it."""
        return self.kind.summary_template.format_map(self.values)

    def __str__(self) -> str:
        detail = self.kind.detail_template.format_map(self.values)
        return f"{self.summary} ({detail})" if detail else self.summary

    def to_dict(self) -> dict[str, Any]:
        """Return a JSON-compatible dictionary that `from_dict` restores."""
        return {"kind": self.kind.name, "values": dict(self.values)}

    @classmethod
    def from_dict(cls, serialized: Mapping[str, Any]) -> WithheldReason:
        """Return the reason that `to_dict` serialized."""
        return cls(WithheldKind[serialized["kind"]], serialized["values"])
