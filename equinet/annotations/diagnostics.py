"""The errors and notes that an import or an export collects."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from json import JSONDecodeError
from pathlib import Path

from equinet.annotations.records import ValidationIssue, raise_for_issues
from equinet.io.skipped import SkipLog, format_list

_MAX_CAUSE_LENGTH = 200  # Characters. An exception's text may quote an arbitrarily long value.


@dataclass
class ImportDiagnostics:
    """Collects errors and notes, so that the user gets all of them in one run.

    Attributes:
        issues: Errors, any of which prevents the output from being written.
        skipped: Input that was ignored, with the reasons.
    """

    issues: list[ValidationIssue] = field(default_factory=list)
    skipped: SkipLog = field(default_factory=SkipLog)
    # The inner dictionaries are insertion-ordered sets.
    _subjects_by_note: dict[str, dict[str, None]] = field(default_factory=dict)

    def add_issue(self, location: str | Path, message: str) -> None:
        """Record an error at `location`, a file or an entry in it."""
        self.issues.append(ValidationIssue(str(location), "", message))

    def add_note(self, message: str, subject: object) -> None:
        """Record that `subject` is used, but perhaps not as the user expects.

        Subjects with the same `message` are listed in one note.
        """
        self._subjects_by_note.setdefault(message, {})[str(subject)] = None

    def format_notes(self) -> list[str]:
        """Return a sentence for each reason in `skipped`, and then one for each note."""
        notes = [
            f"{message}: {format_list(list(subjects))}."
            for message, subjects in self._subjects_by_note.items()
        ]
        return [*self.skipped.format_notes(), *notes]

    def raise_for_issues(self) -> None:
        """Raise an EquinetError that lists the distinct `issues`, if there are any."""
        raise_for_issues(list(dict.fromkeys(self.issues)))

    @contextmanager
    def record_entry_errors(self, location: str | Path, entry_type: str) -> Iterator[None]:
        """Suppress a parsing error in the block, and record it as an issue.

        Args:
            location: The file and the entry that the block parses.
            entry_type: A noun for the message, such as "COCO annotation".
        """
        try:
            yield
        except RecursionError:
            self.add_issue(
                location, f"not a valid {entry_type} (it is nested too deeply); export it again"
            )
        except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
            cause = _describe_error(error)[:_MAX_CAUSE_LENGTH]
            self.add_issue(
                location, f"not a valid {entry_type} ({cause}); correct it, or export it again"
            )


def _describe_error(error: Exception) -> str:
    """Return the cause in terms of the file. Only a ValueError's text is written for users."""
    if isinstance(error, KeyError):
        return f"the field {error} is missing"
    if isinstance(error, JSONDecodeError):
        return f"invalid or truncated JSON at line {error.lineno}, column {error.colno}"
    if isinstance(error, ValueError):
        return str(error)
    return "a value is missing or has a wrong type"
