"""Any input to a reader results in a valid sheet, or in one short error message.

Each example is a valid file with up to four of its entries mutated. The unmodified
file must import with the expected values, in each encoding.
Set EQUINET_FUZZ_EXAMPLES to an example count for a longer run with a random seed.
"""

import contextlib
import io
import json
import math
import os
import re
import tempfile
from copy import deepcopy
from functools import cache, partial
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import HealthCheck, event, given, settings
from hypothesis import strategies as st

from equinet.anatomy.scale import Scale
from equinet.anatomy.scheme import Scheme
from equinet.annotations.sheets.reader import read_sheet
from equinet.cli.main import main
from tests.annotations.format_builders import (
    LEFT_BOX,
    LEFT_POINTS,
    RIGHT_BOX,
    RIGHT_POINTS,
    ShapeSpec,
    build_coco_json,
    build_cvat_xml,
    build_deeplabcut_csv,
    build_label_studio_results,
    build_label_studio_task,
)
from tests.annotations.import_helpers import write_blank_images, write_file
from tests.support import write_workbook

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
EXAMPLE_COUNT = int(os.environ.get("EQUINET_FUZZ_EXAMPLES", 0))
fuzz_settings = settings(
    max_examples=EXAMPLE_COUNT or 30,
    derandomize=not EXAMPLE_COUNT,
    suppress_health_check=list(HealthCheck),
)
PYTHON_ERROR_PATTERN = re.compile(
    r"indices must be|has no attribute|not subscriptable|not iterable|index out of range"
    r"|cannot reshape|inhomogeneous|invalid literal|to unpack|is not in list|unhashable"
)
SPECIAL_STRINGS = [
    *("head", "horse", "ear", "dog", "skeleton", "ears", "pose", "image", "status", "lips"),
    *("lips_x", "lips_conf", "box_x0", "label_source", "no_head", "x", "y", "front", "shape0"),
    *("0", "1", "2", "-1", "0.5", "1e999", "nan", "9" * 5000, "1,2", "1,2;3,4", "rectangle"),
    *("", " ", "a.jpg", "=", "../a.jpg", "/", "x" * 300, "\x00", "\ud800", "²", "http://["),
]
SPECIAL_NUMBERS = [0, 1, 2, -1, 0.5, 90, 1e-9, 1e5, 1e308, 10**400, float("nan"), float("inf")]
TEXT_STRATEGY = st.sampled_from(SPECIAL_STRINGS) | st.text(max_size=5)
JSON_STRATEGY = st.recursive(
    st.sampled_from([None, True, *SPECIAL_NUMBERS]) | TEXT_STRATEGY,
    lambda children: (
        st.lists(children, max_size=4) | st.dictionaries(TEXT_STRATEGY, children, max_size=2)
    ),
    max_leaves=4,
)
SHAPES = [
    ShapeSpec("horse head", LEFT_BOX, LEFT_POINTS, {"ears": 1, "animal_id": "Bo"}),
    ShapeSpec("face", RIGHT_BOX, RIGHT_POINTS, rotation=3),
    ShapeSpec("ear", (310, 12, 330, 50), cells={"ears": 2}),
    ShapeSpec("donkey", (200, 5, 395, 195)),
    ShapeSpec("dog", (180, 100, 200, 120)),
]


@pytest.fixture(autouse=True, scope="module")
def cache_definitions():
    """Cache the schemes and scales, since parsing their YAML would dominate the run time."""
    with pytest.MonkeyPatch.context() as patch:
        for definition_class in (Scheme, Scale):
            patch.setattr(definition_class, "load", cache(definition_class.load))
        yield


def generate_point_rows(count):
    return [[str(10 + 3 * n), str(10 + n * n % 150)] for n in range(count)]


def mutate_structure(data, content, value_strategy):
    """Return a copy of `content` with entries replaced, removed, repeated or moved."""
    content, rng = deepcopy(content), data.draw(st.randoms(use_true_random=True))

    def iter_entries(node):
        if isinstance(node, dict | list):
            for key in node if isinstance(node, dict) else range(len(node)):
                yield node, key
                yield from iter_entries(node[key])

    for _ in range(rng.randint(1, 4)):
        entries = list(iter_entries(content))
        if not entries:
            break
        (node, key), (source_node, source_key) = rng.choices(entries, k=2)
        operation = rng.choice(["replace", "replace", "remove", "move", "repeat"])
        if operation == "remove":
            del node[key]
        elif operation == "repeat" and isinstance(node, list):
            node.insert(key, deepcopy(node[key]))
        elif operation == "repeat":
            node[data.draw(TEXT_STRATEGY)] = deepcopy(node[key])
        elif operation == "move" and type(node[key]) is type(source_node[source_key]):
            node[key] = deepcopy(source_node[source_key])
        elif value_strategy is JSON_STRATEGY or isinstance(node[key], str):
            node[key] = data.draw(value_strategy)
    return content


def corrupt_bytes(data, text):
    """Encode `text` and, in one of ten examples, replace three of its bytes."""
    content = text.encode("utf-8", "surrogatepass")
    if data.draw(st.integers(0, 9)) < 9:
        return content
    start = data.draw(st.integers(0, len(content)))
    return content[:start] + data.draw(st.binary(max_size=4)) + content[start + 3 :]


def join_rows(rows, separator):
    return "".join(separator.join(cells) + "\n" for cells in rows)


def import_example(write_input, source, image_paths, mutate, encode):
    """Return the records that `import` gives for the written input, or None if it is rejected."""
    with tempfile.TemporaryDirectory() as directory_name:
        directory, output = Path(directory_name), io.StringIO()
        write_blank_images(directory, *image_paths)
        write_input(directory, mutate, encode)
        with contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):
            status = main(["import", str(directory / source), "--out", str(directory / "out")])
        assert len(output.getvalue()) < 50_000
        if status != 0:
            assert status == 2
            assert re.search("^equinet import: ", output.getvalue(), re.MULTILINE)
            assert not PYTHON_ERROR_PATTERN.search(output.getvalue())
            assert not (directory / "out").exists()
            return None
        label_set, issues = read_sheet(directory / "out")
    assert issues == []
    imported_names = {record.image_path.name for record in label_set.records}
    assert imported_names <= {Path(path).name for path in image_paths}
    return label_set.records


def check_reader(write_input, source, expected_points, image_paths=("a.jpg",)):
    """Import the valid input, and then mutated copies of it.

    Args:
        write_input: Called with a directory and two functions: `mutate(content, value_strategy)`
            returns modified content, and `encode(text)` returns the bytes to write.
        source: The path to import, relative to that directory.
        expected_points: For each row of the valid input, its landmarks' (x, y) in any order.
        image_paths: The blank images to create in that directory.
    """
    import_input = partial(import_example, write_input, source, image_paths)
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        records = import_input(lambda content, _: content, partial(str.encode, encoding=encoding))
        assert records is not None
        assert list(map(get_points, records)) == [set(points) for points in expected_points]

    @fuzz_settings
    @given(st.data())
    def import_mutated_input(data):
        records = import_input(partial(mutate_structure, data), partial(corrupt_bytes, data))
        event("rejected" if records is None else "imported")

    import_mutated_input()


def get_points(record):
    landmarks = record.head.landmarks
    if landmarks is None:
        return set()
    return {(x, y) for x, y in landmarks.tolist() if not math.isnan(x)}


def generate_points(count, x_offset=0.0, y_offset=0.0):
    return [(int(x) + x_offset, int(y) + y_offset) for x, y in generate_point_rows(count)]


def test_coco():
    content = build_coco_json(SHAPES)
    content["categories"][1]["keypoints"] = []
    content["annotations"][1]["keypoints"] = [
        v for xy in generate_points(28, 220) for v in (*xy, 2)
    ]

    def write_input(directory, mutate, encode):
        (directory / "a.json").write_bytes(encode(json.dumps(mutate(content, JSON_STRATEGY))))

    check_reader(write_input, "a.json", [LEFT_POINTS.values(), generate_points(28, 220)])


def test_label_studio():
    results = build_label_studio_results(SHAPES)
    results.append({"type": "relation", "from_id": "shape0lips", "to_id": "shape0"})
    task = build_label_studio_task(results, "/data/upload/1/0a1b2c3d-a.jpg")
    passthrough_row = {
        "cells": {"label_source": "model", "chin_conf": "0.1"},
        "hidden": {"chin": [50, 170]},
    }
    task["data"]["equinet"] = {"shape0": passthrough_row, "row1": {"cells": {"ears": "0"}}}
    predicted_task = {
        "data": {"image": "b.jpg"},
        "predictions": [{"result": build_label_studio_results(SHAPES[:1])}],
    }

    def write_input(directory, mutate, encode):
        (directory / "a.json").write_bytes(
            encode(json.dumps(mutate([task, predicted_task], JSON_STRATEGY)))
        )

    expected_points = [LEFT_POINTS.values(), RIGHT_POINTS.values(), LEFT_POINTS.values()]
    check_reader(write_input, "a.json", expected_points, ["a.jpg", "b.jpg"])


def test_cvat():
    def convert_element_to_dict(element):
        fields = element.attrib | {"tag": element.tag, "text": element.text or ""}
        return fields | {"children": [convert_element_to_dict(child) for child in element]}

    def convert_dict_to_element(node):
        fields = {name: text for name, text in node.items() if name.isidentifier()}
        element = ElementTree.Element(fields.pop("tag", "tag").lstrip("{"))
        element.text = fields.pop("text", "")
        element.extend(map(convert_dict_to_element, node.get("children", ())))
        element.attrib = {name: text for name, text in fields.items() if isinstance(text, str)}
        return element

    tree = convert_element_to_dict(
        ElementTree.fromstring(build_cvat_xml(SHAPES, image_attributes="subset='Train'"))
    )
    tree["children"][1]["children"] += [
        {"tag": "points", "label": "chin", "points": "50,170"},
        {
            "tag": "points",
            "label": "points",
            "points": ";".join(map(",".join, generate_point_rows(28))),
        },
        {"tag": "tag", "label": "blurred"},
    ]

    def write_input(directory, mutate, encode):
        text = ElementTree.tostring(convert_dict_to_element(mutate(tree, TEXT_STRATEGY)), "unicode")
        (directory / "a.xml").write_bytes(encode(text))

    check_reader(
        write_input,
        "a.xml",
        [[*LEFT_POINTS.values(), (50, 170)], RIGHT_POINTS.values(), generate_points(28)],
    )


def test_deeplabcut():
    frames = {"a.jpg": [LEFT_POINTS, RIGHT_POINTS], "b.jpg": [{}, LEFT_POINTS]}
    rows = [line.split(",") for line in build_deeplabcut_csv(frames, ["bo", "ind2"]).splitlines()]

    def write_input(directory, mutate, encode):
        (directory / "CollectedData_ann.csv").write_bytes(
            encode(join_rows(mutate(rows, TEXT_STRATEGY), ","))
        )

    expected_points = [LEFT_POINTS.values(), RIGHT_POINTS.values(), LEFT_POINTS.values()]
    check_reader(write_input, ".", expected_points, frames)


@pytest.mark.parametrize(("count", "suffix"), [(28, ".pts"), (45, ".txt")])
def test_point_files(count, suffix):
    rows, offset = generate_point_rows(count), 0
    if suffix == ".pts":
        rows, offset = [["version:", "1"], ["n_points:", str(count)], ["{"], *rows, ["}"]], -0.5

    def write_input(directory, mutate, encode):
        (directory / f"a{suffix}").write_bytes(encode(join_rows(mutate(rows, TEXT_STRATEGY), " ")))

    check_reader(write_input, ".", [generate_points(count, offset, offset)])


@pytest.mark.parametrize("part", ["poses", "scores", "points"])
def test_utrecht(part):
    header = ["photonumber", "paardnr", "ears", "orbital", "eyelid", "sclera", "mouth", "nostrils"]
    valid_parts = {
        "poses": [["1", "left side", "3", "45"], ["2", "right tilted"], ["3", "front"]],
        "scores": [header, ["1", "7", *"012012"], ["2", "", *"0", "-1", *"1100"]],
        "points": generate_point_rows(45),
    }

    def write_input(directory, mutate, _):
        # A workbook cannot hold control characters.
        parts = valid_parts | {
            part: mutate(valid_parts[part], TEXT_STRATEGY.filter(str.isprintable))
        }
        write_workbook(directory / "ALL_POSITIONS.xlsx", parts["poses"])
        write_workbook(directory / "scores.xlsx", parts["scores"])
        landmarks = join_rows(parts["points"], "\t")
        write_file(directory / "all_landmarks_together/landmarks_1.txt", landmarks)

    visible_points = [
        xy for number, xy in enumerate(generate_points(45), 1) if number not in (3, 45)
    ]
    image_paths = [f"all_images_together/{number}.jpg" for number in (1, 2)]
    check_reader(write_input, ".", [visible_points, []], image_paths)
