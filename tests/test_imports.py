"""The import graph between files. import-linter checks the layers between packages."""

from graphlib import CycleError, TopologicalSorter

import grimp
import pytest


def find_import_cycle(package):
    """Return the modules of one cycle, or None. `TYPE_CHECKING` and local imports count."""
    graph = grimp.build_graph(package, cache_dir=None)
    dependencies = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    try:
        TopologicalSorter(dependencies).prepare()
    except CycleError as error:
        return error.args[1]
    return None


def test_no_import_cycle():
    assert find_import_cycle("equinet") is None


@pytest.mark.parametrize(
    "source",
    [
        "import cyclic.first",
        "def load():\n    import cyclic.first",
        "from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    import cyclic.first",
    ],
)
def test_cycle_is_detected(tmp_path, monkeypatch, source):
    package_directory = tmp_path / "cyclic"
    package_directory.mkdir()
    (package_directory / "__init__.py").touch()
    (package_directory / "first.py").write_text("import cyclic.second")
    (package_directory / "second.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    assert set(find_import_cycle("cyclic")) == {"cyclic.first", "cyclic.second"}
