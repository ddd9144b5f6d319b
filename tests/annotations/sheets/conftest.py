from tests.sheet_fixtures import write_sheet  # noqa: F401
