"""Execution of the manual's code blocks, in a working directory with the files that they name."""

import ast
import re
import shlex
import shutil
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import patch

from pytorch_lightning import Trainer

from equinet.cli.settings import parse_config
from tests.clips import render_head_image, write_clip
from tests.support import (
    read_csv_rows,
    read_dataset_rows,
    run_command,
    run_tiny_training,
    write_csv_rows,
    write_workbook,
)

REPOSITORY_ROOT = Path(__file__).parents[1]
# The groups are the file name, the language and the content. A block that shows a file follows a
# sentence that ends with the file's name.
CODE_BLOCK_PATTERN = re.compile(r"(?:`([^`\n]+)`:\n\n)?```(\w*)\n(.*?)```", re.DOTALL)
COMMAND_PATTERN = re.compile(
    r"(?:equinet (?P<subcommand>\w+)|python (?P<script>train|evaluate)\.py)(?P<args>.*)"
)
# These take minutes each: dlib's trees, VGG16, DINOv2, or the recipe of a published model.
SLOW_COMMAND_PATTERN = re.compile(
    r"--config (gpu|accurate|hummel|jonkers)|equinet (tables|distill)|--data FIELD"
)
# These install packages, need a W&B account, or run the tests themselves.
SKIPPED_COMMAND_PATTERN = re.compile(
    r"pip install |python[\d.]* -m venv |source |export |wandb |make |pytest "
)
_EPOCHS_FROM_SCRATCH = 4  # The minimum after which the landmarks locate the regions.
_EPOCHS_FROM_INIT = 1


def run_markdown_page(text, include_slow=False):
    """Run the shell and Python blocks of a page in order, and write its YAML and CSV blocks."""
    namespace = {"__name__": "builtins"}
    for file_name, language, content in CODE_BLOCK_PATTERN.findall(text):
        if language == "sh":
            run_shell_block(content, include_slow)
        elif language == "python":
            exec(content, namespace)
        elif language in ("yaml", "csv"):
            assert file_name, f"no file name precedes the block\n{content}"
            Path(file_name).write_text(content)
        else:
            assert language == "text", f"cannot run the {language!r} block\n{content}"


def run_notebook_cell(source, namespace):
    """Run a code cell in `namespace`, and return the value that Jupyter would display."""
    if source.startswith("!"):
        return run_shell_block(re.sub(r"^!", "", source, flags=re.MULTILINE))
    *statements, last_expression = ast.parse(source).body
    exec(compile(ast.Module(statements, []), "<cell>", "exec"), namespace)
    return eval(ast.unparse(last_expression), namespace)


def run_shell_block(text, include_slow=False):
    """Run each command of `text`. Without `include_slow`, slow trainings are only parsed."""
    for line in filter(None, text.replace("\\\n", "").splitlines()):
        if script_match := re.match(r"python (?:-m )?(scripts[./]\w+)", line):
            assert find_spec(script_match[1].replace("/", ".")), line
        elif launcher_match := re.match(r"(?:torchrun|srun) .*train\.py(.*)", line):
            parse_config(shlex.split(launcher_match[1]))
        elif not SKIPPED_COMMAND_PATTERN.match(line):
            _run_command_line(line, include_slow)


def _run_command_line(line, include_slow):
    match = COMMAND_PATTERN.fullmatch(line)
    assert match, f"cannot run `{line}`"
    command = match["subcommand"] or match["script"]
    args = shlex.split(match["args"], comments=True)
    if SLOW_COMMAND_PATTERN.search(line) and not include_slow:
        if command == "train":
            parse_config(args)
        return

    with _limit_tuning_epochs(_EPOCHS_FROM_INIT if "--init" in args else _EPOCHS_FROM_SCRATCH):
        if include_slow and command in ("train", "distill"):
            # After so few epochs, chance decides whether a tuned backbone grades any item.
            run_tiny_training([command, *args])
        else:
            run_command(command, args)
    if command == "train" and "--init" in args and "--out" in args:
        log_text = Path(args[args.index("--out") + 1], "logs/train.log").read_text()
        assert "kept from --init: nothing" not in log_text


def _limit_tuning_epochs(max_epochs):
    """Return a patch that shortens the training of tuned networks, and changes nothing else."""
    original_fit = Trainer.fit

    def fit(trainer, module, *args, **kwargs):
        if module.hparams.tune:
            trainer.fit_loop.max_epochs = min(trainer.max_epochs, max_epochs)
        original_fit(trainer, module, *args, **kwargs)

    return patch.object(Trainer, "fit", fit)


def populate_working_directory(dataset_directory, background_rows):
    """Create the input files that the manual names, in the current directory.

    Args:
        dataset_directory: A synthetic data set.
        background_rows: Sheet rows of images without a head.
    """
    rows = read_dataset_rows(dataset_directory)
    _write_media(rows)
    _write_sheets(rows, background_rows)
    for name in ("FIELD", "POOL"):
        Path(name).symlink_to(dataset_directory)
    photo_rows = [row | {"image": f"photos/{Path(row['image']).name}"} for row in rows]
    write_csv_rows(Path("photos.csv"), photo_rows)
    run_command("export photos.csv --out exported")
    shutil.copy("exported/coco.json", "keypoints.json")
    shutil.copy("exported/label_studio.json", "corrected.json")


def _write_media(rows):
    for directory, selected_rows in {"photos": rows, "new_photos": rows[::10]}.items():
        Path(directory).mkdir()
        for row in selected_rows:
            shutil.copy(row["image"], directory)
    for file_name, row in zip(("photo.jpg", "a.jpg", "b.jpg"), rows[::2], strict=False):
        shutil.copy(row["image"], file_name)
    write_clip(Path("clip.mp4"), [render_head_image()] * 6)


def _write_sheets(rows, background_rows):
    grade_rows = [
        _select_columns(row, "image", "animal_id", "species", "ears", "nostrils") for row in rows
    ]
    workbook_rows = [row | {"image": f"photos/{Path(row['image']).name}"} for row in grade_rows]
    header = list(workbook_rows[0])
    write_workbook("scores.xlsx", [header, *(list(row.values()) for row in workbook_rows)])

    visit_rows = [
        row | {"taken_at": f"2026-03-{day:02}"} for day, row in enumerate(grade_rows[:4], start=1)
    ]
    condition_rows = [
        _select_columns(row, "image", "animal_id")
        | {"condition": "before" if row["ears"] == "0" else "after"}
        for row in rows
    ]
    rows_by_path = {
        "my_data/labels.csv": grade_rows,
        "LOOK_ALIKES/labels.csv": background_rows,
        "sheep/labels.csv": [_convert_to_sheep(row) for row in rows if row["pose"] != "frontal"],
        "visits.csv": visit_rows,
        "surgery.csv": condition_rows,
        "grades-A.csv": [row | {"rater": "A"} for row in grade_rows],
        "grades-B.csv": [row | {"rater": "B"} for row in grade_rows],
    }
    for path, sheet_rows in rows_by_path.items():
        Path(path).parent.mkdir(exist_ok=True)
        write_csv_rows(Path(path), sheet_rows)


def _select_columns(row, *columns):
    return {column: row[column] for column in columns}


def _convert_to_sheep(row):
    """Return the row of a non-frontal head in the scheme and the scale of docs/species.md."""
    side = row["pose"].partition("_")[2]
    equine_landmark_by_name = {
        "ear_front": f"{side}_ear_base_inner",
        "ear_tip": f"{side}_ear_tip",
        "ear_back": f"{side}_ear_base_outer",
        "eye_front": f"{side}_eye_inner",
        "eye_back": f"{side}_eye_outer",
        "nostril": f"{side}_nostril_top",
        "mouth_corner": f"{side}_mouth_corner",
        "chin": "chin",
    }
    landmark_cells = {
        f"{name}_{axis}": row[f"{equine_name}_{axis}"]
        for name, equine_name in equine_landmark_by_name.items()
        for axis in "xy"
    }
    sheep_cells = {"species": "sheep", "eye": row["orbital"], "lips": row["mouth"]}
    return _select_columns(row, "image", "animal_id", "pose", "ears") | sheep_cells | landmark_cells


def read_nonempty_cells(path, column):
    """Return the non-empty cells of one column of a CSV file."""
    return [row[column] for row in read_csv_rows(Path(path)) if row[column]]
