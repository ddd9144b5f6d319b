"""The fingerprint of an `equinet predict` command, which must be unchanged for `--resume`."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from equinet.data.inputs import PredictionInputs
from equinet.io.json_keys import declare_json_key
from equinet.io.skipped import format_list
from equinet.storage.model_directory import ModelDirectory
from equinet.version import __version__

_READ_SIZE_BYTES = 1 << 20


@dataclass(frozen=True)
class PredictionRequest:
    """Everything that the results of a run depend on.

    Attributes:
        version: The version of equinet.
        model_checksum: The CRC-32 of the model's files.
        input_signatures: Each input file's size and modification time, by path in reading order.
        options: The value of each command-line option, by flag.
    """

    version: str = declare_json_key("version")
    model_checksum: int = declare_json_key("model")
    input_signatures: dict[str, str] = declare_json_key("inputs")
    options: dict[str, str | float] = declare_json_key("options")

    @classmethod
    def from_inputs(
        cls,
        model_directory: ModelDirectory,
        inputs: PredictionInputs,
        options: Mapping[str, str | float],
    ) -> PredictionRequest:
        """Return the request to run `model_directory` on `inputs` with `options`, by flag."""
        input_signatures = {
            str(path.absolute()): _read_file_signature(path)
            for path in inputs.sheet_paths + inputs.files
        }
        checksum = _compute_directory_checksum(model_directory.path)
        return cls(__version__, checksum, input_signatures, dict(options))

    def list_differences(self, original: PredictionRequest) -> list[str]:
        """Return a message for each way in which this request differs from the `original`."""
        differences = [
            f"{flag} was {_format_option(old_value)}, and is now {_format_option(new_value)}"
            for flag, old_value in original.options.items()
            if old_value != (new_value := self.options.get(flag))
        ]
        if self.version != original.version:
            differences.append(f"it was started by equinet {original.version}")
        if self.model_checksum != original.model_checksum:
            differences.append("--model is another model")
        return differences + _list_input_changes(original.input_signatures, self.input_signatures)


def _list_input_changes(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    """Return a message for each kind of change from the `old` file signatures to the `new`."""
    if new == old and list(new) != list(old):
        return ["the inputs are in another order"]
    paths_by_change = {
        "new inputs": [path for path in new if path not in old],
        "inputs left out": [path for path in old if path not in new],
        "changed inputs": [path for path in new if path in old and new[path] != old[path]],
    }
    return [f"{change}: {format_list(paths)}" for change, paths in paths_by_change.items() if paths]


def _compute_directory_checksum(directory: Path) -> int:
    checksum = 0
    for path in sorted(filter(Path.is_file, directory.rglob("[!.]*"))):
        with path.open("rb") as file:
            while block := file.read(_READ_SIZE_BYTES):
                checksum = zlib.crc32(block, checksum)
    return checksum


def _read_file_signature(path: Path) -> str:
    try:
        file_stat = path.stat()
    except OSError, ValueError:
        return "missing"
    return f"{file_stat.st_size} bytes, {file_stat.st_mtime_ns} ns"


def _format_option(value: str | float | None) -> str:
    if isinstance(value, bool):
        return "given" if value else "not given"
    return str(value)
