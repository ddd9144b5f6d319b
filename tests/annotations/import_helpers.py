"""Write the inputs of `equinet import`, run it, and read its output."""

import json

from PIL import Image

from tests.annotations.format_builders import IMAGE_HEIGHT, IMAGE_WIDTH
from tests.support import read_csv_rows, run_command


def write_file(path, content):
    """Write a string as it is, and any other `content` as JSON. Return `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
    return path


def write_annotation_file(directory, content):
    """Write a string to labels.xml, and any other `content` to labels.json. Return the path."""
    file_name = "labels.xml" if isinstance(content, str) else "labels.json"
    return write_file(directory / file_name, content)


def write_blank_images(directory, *relative_paths):
    for relative_path in relative_paths:
        path = directory / relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (IMAGE_WIDTH, IMAGE_HEIGHT)).save(path)


def drop_empty_cells(row):
    return {column: value for column, value in row.items() if value}


def import_rows(directory, source, *options):
    """Import `source` to a new `directory/out<index>`, and return each row's non-empty cells.

    The `image` cells are made relative to `directory`.
    """
    output_directory = directory / f"out{len(list(directory.glob('out*')))}"
    run_command("import", source, "--out", output_directory, *options)
    rows = map(drop_empty_cells, read_csv_rows(output_directory / "labels.csv"))
    return [row | {"image": row["image"].removeprefix("../")} for row in rows]


def import_content(directory, content, *options):
    """Write `content` as an annotation file in `directory`, and return its imported rows."""
    return import_rows(directory, write_annotation_file(directory, content), *options)


def get_import_error(directory, source, capsys, *options):
    """Assert that importing `source` fails and writes nothing, and return the standard error."""
    output_directory = directory / "rejected"
    run_command("import", source, "--out", output_directory, *options, expected_status=2)
    assert not output_directory.exists()
    return capsys.readouterr().err


def build_expected_row(box=None, points=None, image="a.jpg", **cells):
    """Return the row that `import_rows` should return for one head."""
    if box:
        cells |= dict(zip(("box_x0", "box_y0", "box_x1", "box_y1"), box, strict=True))
    for name, (x, y) in (points or {}).items():
        cells |= {f"{name}_x": x, f"{name}_y": y}
    return {"image": image} | {column: str(value) for column, value in cells.items()}
