"""Writing Excel workbooks for tests."""

import openpyxl


def save_workbook_tabs(directory, tabs, hidden_tabs=(), merged_ranges=()):
    """Write `a.xlsx` in `directory` and return its path.

    Args:
        tabs: The rows of each tab, by tab name.
        hidden_tabs: The names of the tabs to hide.
        merged_ranges: Ranges such as "A1:B2" to merge in the last tab.
    """
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in tabs.items():
        worksheet = workbook.create_sheet(name)
        worksheet.sheet_state = "hidden" if name in hidden_tabs else "visible"
        for row in rows:
            worksheet.append(row)
    for cell_range in merged_ranges:
        worksheet.merge_cells(cell_range)
    workbook.active = len(tabs) - 1
    path = directory / "a.xlsx"
    workbook.save(path)
    return path
