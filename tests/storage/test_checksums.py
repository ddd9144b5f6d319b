"""Checksums of a model directory's files."""

import shutil

import pytest

from equinet import Pipeline
from equinet.errors import EquinetError
from equinet.storage.checksums import compute_checksums, verify_checksums
from equinet.storage.model_directory import STARTER_DIRECTORY


@pytest.fixture
def model_path(tmp_path):
    """A copy of the starter."""
    return shutil.copytree(STARTER_DIRECTORY, tmp_path / "model")


def test_crlf_line_endings_are_accepted(model_path):
    for json_path in model_path.rglob("*.json"):
        json_path.write_bytes(json_path.read_bytes().replace(b"\n", b"\r\n"))
    assert Pipeline.load(model_path).model_directory.has_stage("pain")


def test_flipped_bit_is_detected(model_path):
    arrays_path = model_path / "pose/arrays.safetensors"
    content = bytearray(arrays_path.read_bytes())
    content[-1] ^= 1
    arrays_path.write_bytes(content)
    with pytest.raises(EquinetError, match=r"Checksum mismatch in pose/arrays\.safetensors"):
        Pipeline.load(model_path)


def test_checksums_follow_linked_subdirectories(tmp_path):
    model_path, link_target = tmp_path / "model", tmp_path / "link_target"
    subdirectory = model_path / "pain/deep"
    subdirectory.mkdir(parents=True)
    (subdirectory / "stage.json").write_text("{}")
    expected_checksums = compute_checksums(model_path)

    subdirectory.rename(link_target)
    subdirectory.symlink_to(link_target)
    verify_checksums(model_path, expected_checksums)

    (link_target / "stage.json").write_text("[]")
    with pytest.raises(ValueError, match=r"pain/deep/stage\.json"):
        verify_checksums(model_path, expected_checksums)


@pytest.mark.parametrize("name_template", ["../outside.json", "{tmp_path}/outside.json"])
def test_names_outside_model_are_rejected(tmp_path, name_template):
    (tmp_path / "model").mkdir()
    (tmp_path / "outside.json").write_text("{}")
    name = name_template.format(tmp_path=tmp_path)
    with pytest.raises(ValueError, match="outside the model directory"):
        verify_checksums(tmp_path / "model", {name: 0})
