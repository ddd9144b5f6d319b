"""Loading model directories that are corrupted, untrusted or made of symbolic links."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

from equinet import Pipeline
from equinet.errors import EquinetError
from equinet.storage.model_directory import STARTER_DIRECTORY
from tests.support import FORMAT_1_DIRECTORY


@pytest.fixture(
    params=[STARTER_DIRECTORY, FORMAT_1_DIRECTORY / "model"], ids=["starter", "format_1"]
)
def source_path(request):
    """A model with checksums, or one without."""
    return request.param


@pytest.fixture
def model_path(source_path, tmp_path):
    """A copy of `source_path`."""
    return shutil.copytree(source_path, tmp_path / "model")


@pytest.fixture
def untrusted_model_path(tmp_path):
    """A copy of a model without checksums, so that the loaders read its modified files."""
    return shutil.copytree(FORMAT_1_DIRECTORY / "model", tmp_path / "model")


def test_zeroed_weights_are_rejected(model_path):
    with (model_path / "pain/network.safetensors").open("r+b") as weights_file:
        weights_file.seek(200_000)
        weights_file.write(bytes(65536))
    with pytest.raises(EquinetError, match="is damaged"):
        Pipeline.load(model_path)


@pytest.mark.parametrize("file_name", ["calibration.json", "stage.json"])
def test_empty_json_is_rejected(model_path, file_name):
    (model_path / "pain" / file_name).write_text("{}")
    with pytest.raises(EquinetError, match="is damaged"):
        Pipeline.load(model_path)


def test_missing_arrays_are_rejected(model_path):
    (model_path / "pain/arrays.safetensors").unlink()
    with pytest.raises(EquinetError, match="is damaged"):
        Pipeline.load(model_path)


class TouchOnUnpickle:
    """An object whose pickle creates the file `path` when it is loaded."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_weights_are_not_unpickled(untrusted_model_path, tmp_path):
    marker_path = tmp_path / "unpickled"
    weights_path = untrusted_model_path / "detector/network.safetensors"
    weights_path.write_bytes(pickle.dumps(TouchOnUnpickle(marker_path)))
    with pytest.raises(EquinetError, match="damaged"):
        Pipeline.load(untrusted_model_path, "torch-cpu")
    assert not marker_path.exists()


def test_stage_kind_cannot_be_an_import_path(untrusted_model_path):
    stage_path = untrusted_model_path / "detector/stage.json"
    stage_path.write_text(json.dumps({"kind": "cli.main.main"}))
    with pytest.raises(EquinetError, match="damaged"):
        Pipeline.load(untrusted_model_path, "torch-cpu")


def test_backbone_cannot_be_a_local_path(untrusted_model_path, tmp_path):
    network_path = untrusted_model_path / "detector/network.json"
    network_json = network_path.read_text()
    network_path.write_text(network_json.replace('"test_', f'"local-dir:{tmp_path}/test_'))
    with pytest.raises(EquinetError, match="unknown backbone"):
        Pipeline.load(untrusted_model_path, "torch-cpu")


def test_onnx_graph_cannot_read_outside_model(untrusted_model_path, tmp_path):
    shutil.copy(untrusted_model_path / "detector/network.safetensors", tmp_path)
    onnx_path = untrusted_model_path / "detector/network.onnx"
    onnx_model = onnx.load(onnx_path, load_external_data=False)
    onnx_model.graph.initializer[0].external_data[0].value = "../../network.safetensors"
    onnx_path.write_bytes(onnx_model.SerializeToString())
    with pytest.raises(EquinetError, match="damaged"):
        Pipeline.load(untrusted_model_path, "cpu")


def link_files(source_directory, output_directory):
    """Mirror a model as git-annex does: each file links to a blob in a directory of its own."""
    file_paths = sorted(path for path in source_directory.rglob("*") if path.is_file())
    for index, file_path in enumerate(file_paths):
        blob_path = output_directory / "objects" / str(index) / "blob"
        link_path = output_directory / "model" / file_path.relative_to(source_directory)
        for directory in (blob_path.parent, link_path.parent):
            directory.mkdir(parents=True, exist_ok=True)
        link_path.symlink_to(shutil.copyfile(file_path, blob_path))
    return output_directory / "model"


def test_model_of_symbolic_links_loads(source_path, tmp_path):
    linked_pipeline = Pipeline.load(link_files(source_path, tmp_path), "cpu").load_all_stages()
    source_pipeline = Pipeline.load(source_path, "cpu").load_all_stages()
    for stage in ("detector", "landmarks"):
        linked_backend = linked_pipeline.load_stage(stage).backend
        source_backend = source_pipeline.load_stage(stage).backend
        shape = (1, linked_backend.size, linked_backend.size, 3)
        images = np.random.default_rng(0).integers(255, size=shape).astype(np.uint8)
        np.testing.assert_equal(linked_backend(images), source_backend(images))
