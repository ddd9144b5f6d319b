"""Fixtures for the tests of sheet reading and dataset validation."""

import numpy as np
import pytest
from PIL import Image


@pytest.fixture
def write_sheet(tmp_path):
    """Return a function that writes a sheet next to the distinct images p0.png to p7.png."""
    for index in range(8):
        pixels = np.random.default_rng(index).integers(0, 256, (8, 8, 3), np.uint8)
        Image.fromarray(pixels).resize((128, 128)).save(tmp_path / f"p{index}.png")

    def write_lines(*lines, name="labels.csv"):
        (tmp_path / name).write_text("\n".join(lines), encoding="utf-8")
        return tmp_path / name

    return write_lines
