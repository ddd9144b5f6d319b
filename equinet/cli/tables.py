"""`equinet tables`: rerun the papers' experiments, and write their tables."""

from collections.abc import Sequence

from equinet.cli.allocator import configure_malloc_thresholds
from equinet.cli.settings import parse_config

_DESCRIPTION = (
    "Train the papers' systems and write their tables. Settings change configs/hummel2020.yaml."
)


def main(args: Sequence[str]) -> int:
    """Run the command with the arguments `args`, and return its exit status."""
    config = parse_config(["--config", "hummel2020", *args], "tables", _DESCRIPTION)
    config.require_data()
    configure_malloc_thresholds()
    from equinet.experiments.tables import ExperimentRunner
    from equinet.io.files import write_text
    from equinet.reports.pages import write_page
    from equinet.reports.tables import print_tables
    from equinet.training.run import resolve_run_directory

    output_directory = resolve_run_directory(config, "tables", marker_file_name="tables.md")
    html_path = output_directory / "tables.html"
    runner = ExperimentRunner.from_config(config, output_directory)
    notes = runner.notes
    tables = []
    markdown_sections = []
    # Rewrite both files after each table, since all of them can take an hour.
    for table in runner.generate_tables():
        tables.append(table)
        section = f"## {table.title}\n\n{table.to_markdown()}\n\n{table.note}"
        markdown_sections.append(section.strip())
        write_page(html_path, "tables.html", title="The papers' tables", notes=notes, tables=tables)
        write_text(output_directory / "tables.md", "\n\n".join([*notes, *markdown_sections]) + "\n")
    print_tables(tables, [*notes, f"Tables: {html_path}"])
    return 0
