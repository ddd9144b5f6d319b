from equinet.io.skipped import SkipLog


def test_notes_count_all_skips_and_list_first_names():
    skipped = SkipLog()
    for index in range(7):
        skipped.record_skip("file", f"{index}.pdf", "not a photo")
    skipped.record_skip("tab", "Notes", "hidden")
    assert len(skipped) == 8
    assert skipped.format_notes() == [
        "Skipped 7 files (not a photo): 0.pdf, 1.pdf, 2.pdf, 3.pdf, 4.pdf and 2 more.",
        "Skipped 1 tab (hidden): Notes.",
    ]
