import zipfile

import openpyxl
import pytest

from equinet.annotations.sheets.reader import Sheet
from equinet.errors import EquinetError
from equinet.io.workbook_xml import format_column_letters, parse_column_letters

ROWS = [["image", "animal_id", "ears"], *([f"{n}.jpg", f"horse{n}", "1"] for n in range(4))]


@pytest.fixture
def workbook():
    workbook = openpyxl.Workbook()
    for row in ROWS:
        workbook.active.append(row)
    return workbook


def round_trip_workbook(workbook, directory):
    workbook.save(directory / "a.xlsx")
    return Sheet.from_path(directory / "a.xlsx")


def test_hidden_rows_are_read_and_counted(workbook, tmp_path):
    for row_number in (3, 4, 9):  # row 9 is empty
        workbook.active.row_dimensions[row_number].hidden = True
    sheet = round_trip_workbook(workbook, tmp_path)
    assert list(sheet.table.rows.values()) == ROWS[1:]
    (note,) = sheet.notes
    assert "Tab Sheet has 2 hidden rows: 3, 4." in note


def test_hidden_columns_are_read_and_counted(workbook, tmp_path):
    workbook.active.column_dimensions.group("B", "H", hidden=True)
    sheet = round_trip_workbook(workbook, tmp_path)
    assert sheet.table.header == ROWS[0]
    (note,) = sheet.notes
    assert "Tab Sheet has 2 hidden columns: B, C." in note


def test_hidden_rows_are_detected_after_chart_tab(workbook, tmp_path):
    workbook.active.row_dimensions[2].hidden = True
    workbook.create_chartsheet("Chart", 0).add_chart(openpyxl.chart.BarChart())
    workbook.create_sheet("Empty", 1)
    (note,) = round_trip_workbook(workbook, tmp_path).notes
    assert "Tab Sheet has 1 hidden row: 2." in note


def test_workbook_without_hidden_cells_has_no_note(workbook, tmp_path):
    workbook.active.row_dimensions[2].height = 30
    workbook.active.column_dimensions["B"].width = 30
    assert round_trip_workbook(workbook, tmp_path).notes == ()


def test_ods_hidden_rows_and_columns_are_counted(tmp_path):
    def format_row(cells, attributes=""):
        cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
        return f"<table:table-row {attributes}>{''.join(map(cell.format, cells))}</table:table-row>"

    namespaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    content = (
        f"<office:document-content {namespaces}><office:body><office:spreadsheet>"
        '<table:table table:name="Monday"><table:table-column table:number-columns-repeated="2"/>'
        '<table:table-column table:visibility="collapse"/>'
        + format_row(ROWS[0])
        + format_row(ROWS[1], 'table:number-rows-repeated="2"')
        + format_row(ROWS[2], 'table:visibility="filter"')
        + "</table:table></office:spreadsheet></office:body></office:document-content>"
    )
    with zipfile.ZipFile(tmp_path / "a.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", content)
    row_note, column_note = Sheet.from_path(tmp_path / "a.ods").notes
    assert "Tab Monday has 1 hidden row: 4." in row_note
    assert "Tab Monday has 1 hidden column: C." in column_note


# The first exceeds calamine's own limit, and the second only MAX_CELLS.
@pytest.mark.parametrize("reference", ["XFD1048576", "BH1000000"])
def test_cell_limit_error_names_farthest_cell(workbook, tmp_path, reference):
    workbook.active[reference] = "x"
    with pytest.raises(EquinetError, match=f"{reference} of tab Sheet.*delete stray cells"):
        round_trip_workbook(workbook, tmp_path)


@pytest.mark.parametrize("suffix", [".xls", ".xlsx", ".ods"])
@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (b"<table><tr><th>image</th></tr></table>", "holds HTML or XML.*save it as .xlsx"),
        ("<html></html>".encode("utf-16"), "holds HTML or XML.*save it as .xlsx"),
        (b"image\tears\na.jpg\t1\n", "holds plain text.*save it as .xlsx"),
        (b"PK\x03\x04 truncated", "damaged or has another format.*save it as .xlsx"),
        (b"", "the file is empty"),
    ],
)
def test_non_workbook_content_is_rejected(tmp_path, suffix, content, expected_message):
    path = tmp_path / f"a{suffix}"
    path.write_bytes(content)
    with pytest.raises(EquinetError, match=expected_message):
        Sheet.from_path(path)


def test_column_letters_match_openpyxl():
    for column_number in range(1, 16385):
        letters = openpyxl.utils.get_column_letter(column_number)
        assert format_column_letters(column_number) == letters
        assert parse_column_letters(letters.encode()) == column_number
