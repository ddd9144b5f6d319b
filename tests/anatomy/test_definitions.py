import pytest

from equinet.anatomy.definitions import DefinitionError, load_yaml
from equinet.anatomy.scale import Scale
from equinet.anatomy.scheme import Scheme

# Each level has nine aliases of the previous one, so the expanded size is exponential.
NESTED_ALIASES_YAML = "a0: &a0 [x, x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(12)
)


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        pytest.param(NESTED_ALIASES_YAML, "aliases expand", id="nested aliases"),
        pytest.param("a: &a [*a]", "30 levels", id="recursive alias"),
        pytest.param("[" * 40 + "]" * 40, "30 levels", id="over depth limit"),
        pytest.param("[" * 50_000, "30 levels", id="over recursion limit"),
        pytest.param("# " + "x" * 200_000, "200 kB", id="over size limit"),
        pytest.param("a: 1\na: 2", "`a` is given twice", id="duplicate key"),
        pytest.param("a: 2026-13-45", "month", id="invalid date"),
        pytest.param("a: !!python/name:os.system", "constructor", id="python tag"),
    ],
)
def test_invalid_yaml_is_rejected(tmp_path, text, expected_message):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(DefinitionError, match=expected_message):
        load_yaml(tmp_path / "a.yaml")


def test_aliases_and_merge_keys_are_supported(tmp_path):
    (tmp_path / "a.yaml").write_text("a: &a {x: 1}\nb: {<<: *a, y: 2}")
    assert load_yaml(tmp_path / "a.yaml") == {"a": {"x": 1}, "b": {"x": 1, "y": 2}}


@pytest.fixture
def custom_scale_path(tmp_path):
    path = tmp_path / "custom.yaml"
    path.write_text("name: custom\nitems: {lip: {region: mouth, grades: [a, b, c, d]}}")
    return path


def test_custom_scale_loads_by_relative_path(custom_scale_path):
    assert Scale.load(custom_scale_path.name, custom_scale_path.parent).max_grade == 3


def test_missing_key_error_names_file_and_key(custom_scale_path):
    with pytest.raises(DefinitionError, match=r"custom\.yaml: the scheme lacks 'points'"):
        Scheme.load(custom_scale_path.name, custom_scale_path.parent)
