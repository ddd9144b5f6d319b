import random
from contextlib import suppress

import pytest

from equinet.annotations.sheets.reader import Sheet
from equinet.errors import EquinetError
from equinet.io.skipped import SkipLog
from equinet.io.table import read_text


def write_sheet(directory, animal_id, encoding):
    path = directory / "scores.csv"
    path.write_bytes(f"image,animal_id,ears\na.jpg,{animal_id},1\n".encode(encoding))
    return path


@pytest.mark.parametrize(
    ("animal_id", "encoding"),
    [("Źrebak", "cp1250"), ("Šťastný", "cp1250"), ("あ、い", "shift_jis"), ("Zoë", "utf-16-le")],
)
def test_undecodable_sheet_is_refused_with_advice(tmp_path, animal_id, encoding):
    with pytest.raises(EquinetError, match=r"scores\.csv: not UTF-8.*save the file as UTF-8"):
        Sheet.from_path(write_sheet(tmp_path, animal_id, encoding))


@pytest.mark.parametrize(
    ("animal_id", "encoding", "decoded_id"),
    [("Łośka", "cp1250", "£oœka"), ("Zoë", "mac_roman", "Zo\u2018"), ("Søren", "cp1252", "Søren")],
)
def test_windows_1252_note_quotes_decoded_words(tmp_path, animal_id, encoding, decoded_id):
    (note,) = Sheet.from_path(write_sheet(tmp_path, animal_id, encoding)).notes
    assert f"read as Windows-1252, which gives {decoded_id!r}." in note
    assert "save the file as UTF-8" in note


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_unicode_text_round_trips_without_note(tmp_path, encoding):
    rng = random.Random(0)
    words = ["Łośka", "Zoë", "Søren", "Hvězdička", "Звезда", "별이", "ÉCLAIR", "38°C", "±5µg", "🐴"]
    for _ in range(200):
        animal_id = " ".join(rng.choices(words, k=rng.randint(1, 4)))
        skipped = SkipLog()
        text = read_text(write_sheet(tmp_path, animal_id, encoding), skipped)
        assert text == f"image,animal_id,ears\na.jpg,{animal_id},1\n"
        assert skipped.format_notes() == []


@pytest.mark.parametrize("encoding", ["utf-8", "cp1250", "cp1252", "cp850", "mac_latin2"])
def test_letters_never_change_without_note_or_error(tmp_path, encoding):
    rng, decoded_count = random.Random(0), 0
    alphabet = "aeklrsŁłśęëéøßčñ°€별звÀÉ".encode(encoding, "ignore").decode(encoding)
    for _ in range(200):
        # The prefix keeps a single-byte encoding from being valid UTF-8 by coincidence.
        animal_id, skipped = "Zoé " + "".join(rng.choices(alphabet, k=8)), SkipLog()
        with suppress(EquinetError):
            text = read_text(write_sheet(tmp_path, animal_id, encoding), skipped)
            assert animal_id in text or "save the file as UTF-8" in skipped.format_notes()[0]
            decoded_count += 1
    assert decoded_count >= 100


def test_empty_file_is_empty_text(tmp_path):
    (tmp_path / "a.csv").touch()
    assert read_text(tmp_path / "a.csv") == ""
