"""The manual's commands and code run as written, with a starter trained on synthetic heads."""

import json
import re
from collections import Counter
from pathlib import Path

import pytest

import equinet
from equinet.data.synthetic.dataset import write_synthetic_dataset
from equinet.pipeline.stages import METHODS
from equinet.training.settings import collect_setting_specs
from scripts.manual import generate_docs
from tests.manual import (
    CODE_BLOCK_PATTERN,
    REPOSITORY_ROOT,
    SLOW_COMMAND_PATTERN,
    populate_working_directory,
    read_nonempty_cells,
    run_markdown_page,
    run_notebook_cell,
)
from tests.support import FORMAT_1_DIRECTORY, read_csv_rows, read_dataset_rows, run_command

PAGE_PATHS = {
    path.name: path
    for path in [REPOSITORY_ROOT / "README.md", *sorted(REPOSITORY_ROOT.glob("docs/*.md"))]
}
CODE_BY_PAGE = {
    page: "".join(content for *_, content in CODE_BLOCK_PATTERN.findall(path.read_text()))
    for page, path in PAGE_PATHS.items()
}
RUNNABLE_PAGES = [page for page, code in CODE_BY_PAGE.items() if code and "FIELD" not in code]
SLOW_PAGES = [page for page, code in CODE_BY_PAGE.items() if SLOW_COMMAND_PATTERN.search(code)]
# For each page, a file that its commands write, and the columns that must have values there.
EXPECTED_OUTPUTS = {
    "walkthrough.md": ("results/predictions.csv", ["ears", "nostrils", "total", "mean_score"]),
    "target.md": ("results/predictions.csv", ["condition_probability", "condition_ear_share"]),
    "species.md": ("runs/sheep/predictions.csv", ["orbital_reference", "lips_reference"]),
    "exchange.md": ("regraded/predictions.csv", ["ears", "ear_angle"]),
}


@pytest.fixture(scope="module")
def study_dataset(tmp_path_factory):
    """A data set with enough animals for a single test split, which avoids cross-validation."""
    directory = tmp_path_factory.mktemp("study")
    write_synthetic_dataset(directory, horse_count=32, donkey_count=8, seed=2)
    return directory


@pytest.fixture
def working_directory(
    page, study_dataset, synthetic_dataset, trained_run, synthetic_starter, tmp_path, monkeypatch
):
    """Change to a directory with the inputs that `page` assumes."""
    monkeypatch.chdir(tmp_path)
    background_rows = [row for row in read_dataset_rows(synthetic_dataset) if row["status"]]
    populate_working_directory(study_dataset, background_rows)
    if "--out runs/mine" not in CODE_BY_PAGE[page]:
        Path("runs").mkdir()
        Path("runs/mine").symlink_to(trained_run)


@pytest.fixture(scope="module")
def notebook_cells():
    return json.loads((REPOSITORY_ROOT / "examples/tour.ipynb").read_text())["cells"]


@pytest.fixture(scope="module")
def setting_names():
    return set(collect_setting_specs())


@pytest.mark.usefixtures("working_directory")
@pytest.mark.parametrize("page", RUNNABLE_PAGES)
def test_page_runs(page):
    run_markdown_page(PAGE_PATHS[page].read_text())
    output_path, columns = EXPECTED_OUTPUTS.get(page, ("", []))
    assert [column for column in columns if not read_nonempty_cells(output_path, column)] == []


@pytest.mark.soak
@pytest.mark.usefixtures("working_directory")
@pytest.mark.parametrize("page", SLOW_PAGES)
def test_page_runs_with_slow_commands(page, study_dataset):
    if page == "methods.md":  # The papers' systems need landmark labels too.
        Path("my_data").rename("only_grades")
        Path("my_data").symlink_to(study_dataset)
    run_markdown_page(PAGE_PATHS[page].read_text(), include_slow=True)


def test_notebook_has_no_stored_outputs(notebook_cells):
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook_cells)


@pytest.mark.usefixtures("synthetic_starter")
def test_notebook_runs(notebook_cells, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sources = ["".join(cell["source"]) for cell in notebook_cells if cell["cell_type"] == "code"]
    namespace = {}
    outputs = [run_notebook_cell(source, namespace) for source in sources]
    assert all(output._repr_html_() for output in outputs if hasattr(output, "_repr_html_"))
    assert outputs[-1].loc["grade kappa, mean of items"].notna().all()


def test_custom_method_example(small_dataset, tmp_path, monkeypatch):
    """The last example of python.md adds a method with one file and one line in `METHODS`."""
    page_text = PAGE_PATHS["python.md"].read_text()
    method_source = re.findall(r"```python\n(.*?)```", page_text, re.DOTALL)[-1]
    kind, class_path = re.search(r'add the line `"(.*)": "(.*)",`', page_text).groups()
    method_flags = re.search(r"`(--pose.method prior.*?)`", page_text)[1]
    (tmp_path / "prior").mkdir()
    (tmp_path / "prior/stage.py").write_text(method_source)
    monkeypatch.setattr(equinet, "__path__", [*equinet.__path__, str(tmp_path)])
    monkeypatch.setitem(METHODS, kind, class_path)

    run_directory = tmp_path / "run"
    paths = ["--init", FORMAT_1_DIRECTORY, "--data", small_dataset, "--out", run_directory]
    run_command("train --split.folds 0 --stages [pose]", paths, method_flags)

    splits = [row["split"] for row in read_csv_rows(run_directory / "splits.csv")]
    pose_counts = Counter(
        row["pose"]
        for row, split in zip(read_dataset_rows(small_dataset), splits, strict=True)
        if split != "test"
    )
    # The example's smoothing adds 2 to the count of each of the 5 poses.
    expected_confidence = (max(pose_counts.values()) + 2) / (pose_counts.total() + 10)
    results = equinet.Pipeline.load(run_directory).predict(FORMAT_1_DIRECTORY / "photos")
    (prediction,) = results[1].heads
    assert prediction.head.pose_conf == pytest.approx(expected_confidence)


def test_generated_pages_are_up_to_date():
    stale_names = [
        path.name for path, text in generate_docs().items() if path.read_text("utf-8") != text
    ]
    assert not stale_names, "run `python -m scripts.manual`"


@pytest.mark.parametrize("page", PAGE_PATHS)
def test_dotted_flags_are_settings(page, setting_names):
    flags = set(re.findall(r"--(\w+(?:\.\w+)+)", PAGE_PATHS[page].read_text()))
    unknown_flags = {flag for flag in flags - setting_names if not flag.startswith("trainer.")}
    assert unknown_flags <= {"pose.smoothing"}  # The setting of the example method in python.md.


@pytest.mark.parametrize("page", PAGE_PATHS)
def test_links_resolve(page):
    page_path = PAGE_PATHS[page]
    for relative_path, anchor in re.findall(r"\]\(([^):#]*)#?([\w-]*)\)", page_path.read_text()):
        target_path = page_path.parent / relative_path if relative_path else page_path
        headings = re.findall("# (.*)", target_path.read_text(errors="replace"))
        anchors = [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
        assert not anchor or anchor in anchors
