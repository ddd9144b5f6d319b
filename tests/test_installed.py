"""The package as users install it: in a clean virtual environment, outside the checkout."""

import subprocess
import venv
from pathlib import Path

import pytest

from tests.support import SMALL_CONFIG_ARGS, read_csv_rows, read_metrics

REPOSITORY_ROOT = Path(__file__).parents[1]


@pytest.mark.soak
def test_install_from_wheel_and_git_url(small_dataset, synthetic_dataset, tmp_path):
    def run_program(program, *args):
        subprocess.run([tmp_path / "env/bin" / program, *args], cwd=tmp_path, check=True)

    venv.create(tmp_path / "env", with_pip=True)
    run_program("pip", "wheel", "--no-deps", REPOSITORY_ROOT)
    requirements = {"wheel": next(tmp_path.glob("*.whl")), "git": f"git+{REPOSITORY_ROOT.as_uri()}"}
    for source, requirement in requirements.items():
        run_program("pip", "install", requirement)

        prediction_directory = tmp_path / f"predictions_{source}"
        predict_args = [small_dataset / "images", "--report", "--out", prediction_directory]
        run_program("equinet", "predict", *predict_args)
        assert any(row["ears"] for row in read_csv_rows(prediction_directory / "predictions.csv"))

        run_directory = tmp_path / f"run_{source}"
        train_args = ["--data", synthetic_dataset, "--out", run_directory]
        run_program("equinet", "train", *train_args, "--config=vgg16", *SMALL_CONFIG_ARGS)
        assert read_metrics(run_directory)["rows"]

        run_program("pip", "uninstall", "--yes", "equinet-pain")
