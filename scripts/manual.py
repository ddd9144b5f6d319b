"""Generate the parts of the manual that follow from the code: python -m scripts.manual"""

from collections.abc import Iterable, Iterator
from pathlib import Path

from equinet.anatomy.definitions import list_builtin_definitions
from equinet.anatomy.pose import VIEWS
from equinet.anatomy.scale import Scale
from equinet.reports.tables import Table
from equinet.training.config import get_stage_of_setting
from equinet.training.settings import collect_setting_specs
from scripts.manual_drawing import get_point_numbers, render_landmark_svg

DOCS_DIRECTORY = Path(__file__).parents[1] / "docs"
GENERATED_SECTION_MARKER = "<!-- `python -m scripts.manual` writes the rest of this page. -->"


def generate_docs() -> dict[Path, str]:
    """Return the up-to-date content of each generated file, by path."""
    blocks_by_page = {
        DOCS_DIRECTORY / "landmarks.md": [_format_landmark_table()],
        DOCS_DIRECTORY / "scales.md": list(_generate_scale_sections()),
        DOCS_DIRECTORY / "settings.md": list(_generate_setting_sections()),
    }
    pages = {path: _render_page(path, blocks) for path, blocks in blocks_by_page.items()}
    return {DOCS_DIRECTORY / "landmarks.svg": render_landmark_svg(), **pages}


def _render_page(path: Path, markdown_blocks: Iterable[str]) -> str:
    """Return the page at `path` with `markdown_blocks` in place of the text below the marker."""
    introduction = path.read_text(encoding="utf-8").partition(GENERATED_SECTION_MARKER)[0]
    return "\n\n".join([introduction + GENERATED_SECTION_MARKER, *markdown_blocks]) + "\n"


def _format_landmark_table() -> str:
    """Return a table of the landmarks' numbers, with each mirror pair in one row."""
    entries = [[str(number), f"`{name}`"] for name, number in get_point_numbers().items()]
    # The last two landmarks have no mirror image, and share the last row.
    pair_count = (len(entries) - 2) // 2
    left_entries = [*entries[:pair_count], entries[-2]]
    right_entries = [*entries[pair_count:-2], entries[-1]]
    rows = [left + right for left, right in zip(left_entries, right_entries, strict=True)]
    return Table("", ["number", "name", "number", "name"], rows).to_markdown()


def _generate_scale_sections() -> Iterator[str]:
    """Yield a heading and a table of items for each built-in scale."""
    for scale_name in list_builtin_definitions("scale"):
        scale = Scale.load(scale_name)
        rows = [
            [
                f"`{item.name}`",
                item.title,
                item.part,
                "all" if item.views == VIEWS else ", ".join(item.views),
                *item.grades,
            ]
            for item in scale.items
        ]
        grade_columns = [f"grade {grade}" for grade in range(scale.max_grade + 1)]
        yield f"## {scale_name}"
        yield Table("", ["column", "item", "region", "views", *grade_columns], rows).to_markdown()


def _generate_setting_sections() -> Iterator[str]:
    """Yield a heading and a table of settings for the run, and for each stage."""
    rows_by_title: dict[str, list[list[str]]] = {}
    for name, spec in collect_setting_specs().items():
        stage = get_stage_of_setting(name)
        title = f"The {stage} stage" if stage else "The run"
        default = spec.format_default()
        row = [f"`{name}`", f"`{default}`" if default else "", spec.help]
        rows_by_title.setdefault(title, []).append(row)
    for title, rows in rows_by_title.items():
        yield f"## {title}"
        yield Table("", ["setting", "default", "meaning"], rows).to_markdown()


def main() -> None:
    """Rewrite the generated files."""
    for path, text in generate_docs().items():
        path.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
