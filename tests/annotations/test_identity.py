import pytest

from equinet.annotations.identity import (
    KNOWN_SPECIES,
    compute_fuzzy_id_key,
    normalize_identifier,
    normalize_species,
)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Bella", "bella"),
        ("7", "7.0"),
        ("7", "7,00"),
        ("Black  Beauty", "black\u00a0beauty "),
        ("Zo\u00eb", "Zoe\u0308"),
        ("Bella", "Bella\u200b"),
    ],
)
def test_equivalent_spellings_have_equal_keys(first, second):
    assert normalize_identifier(first) == normalize_identifier(second)
    assert compute_fuzzy_id_key(first) == compute_fuzzy_id_key(second)


@pytest.mark.parametrize(
    ("first", "second"), [("007", "7"), ("H-01", "h1"), ("Zoë", "Zoe"), ("Mr. Ed", "MrEd")]
)
def test_similar_ids_share_only_the_fuzzy_key(first, second):
    assert normalize_identifier(first) != normalize_identifier(second)
    assert compute_fuzzy_id_key(first) == compute_fuzzy_id_key(second)


@pytest.mark.parametrize(
    ("first", "second"), [("1.1", "1.10"), ("1-12", "11-2"), ("70", "7"), ("h1", "d1")]
)
def test_distinct_ids_have_distinct_fuzzy_keys(first, second):
    assert compute_fuzzy_id_key(first) != compute_fuzzy_id_key(second)


def test_normalize_species():
    spellings = ["Horse", "horses", "Equus caballus", " DONKEYS", "Pferd", "?", "Unknown", None]
    expected_names = ["horse", "horse", "horse", "donkey", "pferd", None, None, None]
    assert list(map(normalize_species, spellings)) == expected_names
    assert KNOWN_SPECIES & {*expected_names, "pony"} == {"horse", "donkey"}
