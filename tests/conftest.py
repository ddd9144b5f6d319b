"""Fixtures that several test modules share."""

import os
from pathlib import Path

import pytest
from hypothesis import settings

from equinet.data.synthetic.dataset import write_synthetic_dataset
from tests.support import SMALL_CONFIG_ARGS, run_command

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def isolated_environment(tmp_path_factory):
    """Keep the tests out of the user's cache, and turn off W&B's error reports."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("EQUINET_CACHE", str(tmp_path_factory.mktemp("cache")))
        monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
        yield


@pytest.fixture(scope="session")
def synthetic_dataset(tmp_path_factory):
    """The directory of a synthetic data set that is large enough to train on."""
    directory = tmp_path_factory.mktemp("synthetic")
    write_synthetic_dataset(directory, horse_count=70, donkey_count=12, background_count=12)
    return directory


@pytest.fixture(scope="session")
def small_dataset(tmp_path_factory):
    """The directory of a data set of 28 animals, none of which is in `synthetic_dataset`."""
    directory = tmp_path_factory.mktemp("small")
    write_synthetic_dataset(directory, horse_count=20, donkey_count=8, seed=1)
    return directory


@pytest.fixture(scope="session")
def trained_run(synthetic_dataset, tmp_path_factory):
    """The directory of a run that trained all four networks on the synthetic horses."""
    output_directory = tmp_path_factory.mktemp("trained")
    run_command(
        "train --data",
        synthetic_dataset,
        "--species horse --out",
        output_directory,
        SMALL_CONFIG_ARGS,
    )
    return output_directory


@pytest.fixture
def synthetic_starter(trained_run, monkeypatch):
    """Replace the starter, which was trained on photos, with the model of `trained_run`."""
    monkeypatch.setattr("equinet.storage.model_directory.STARTER_DIRECTORY", trained_run / "model")


@pytest.fixture(scope="session")
def field_dataset():
    """The directory of a data set of real photos."""
    if "EQUINET_FIELD_DATA" not in os.environ:
        pytest.skip("EQUINET_FIELD_DATA is not set to a directory of real photos")
    return Path(os.environ["EQUINET_FIELD_DATA"])
