import pytest

from equinet.anatomy.scale import Scale
from equinet.anatomy.scheme import Scheme
from equinet.annotations.records import Stage
from equinet.evaluation.transfer import (
    accumulate_provenance,
    describe_transfer,
    find_transfer_stages,
)
from equinet.storage.model_directory import ModelDirectory, write_provenance
from equinet.storage.provenance import Provenance


@pytest.mark.parametrize(
    ("species", "detector_species", "pain_species", "expected_stages", "expected_prefix"),
    [
        ("donkey", "horse", "Horses", ["detector", "pain"], "Transfer"),
        ("donkey", "horse", "donkeys", ["detector"], "Transfer"),
        ("donkey", "donkeys", "horse", [], "Not transfer"),
        ("mule", "horse", "donkey", ["detector", "pain"], "Transfer"),
        ("pony", "horse", "horse", [], "The names do not show"),
        ("horse", "pferd", "donkey", [], "The names do not show"),
        ("donkey", "unknown", "horse", [], "The names do not show"),
        ("pony", "pony", "horse", [], "Not transfer"),
    ],
)
def test_transfer_requires_known_species(
    tmp_path, species, detector_species, pain_species, expected_stages, expected_prefix
):
    for stage, name in ((Stage.DETECTOR, detector_species), (Stage.PAIN, pain_species)):
        (tmp_path / stage).mkdir()
        write_provenance(tmp_path / stage, Provenance(species=frozenset([name])))
    model = ModelDirectory(tmp_path, Scheme.load("face28"), Scale.load("utrecht"), "observer")
    provenances = accumulate_provenance(model, tuple(Stage))
    assert find_transfer_stages(species, provenances) == expected_stages
    assert describe_transfer(species, provenances).startswith(expected_prefix)


def test_unknown_label_origin_is_not_transfer():
    horse_provenance = Provenance(species=frozenset(["horse"]))
    provenances = {
        Stage.DETECTOR: horse_provenance,
        Stage.PAIN: horse_provenance | Provenance(has_unknown_origin=True),
    }
    assert find_transfer_stages("donkey", provenances) == [Stage.DETECTOR]
    assert "Not shown to be transfer: pain" in describe_transfer("donkey", provenances)


@pytest.mark.parametrize(
    ("fractions", "expected"),
    [
        ([0.0, 0.3], "30% of"),
        ([None, 0.1], "10% of"),
        ([None, 0.0], "An unrecorded"),
        ([0.0], None),
    ],
)
def test_transfer_note_states_warping(fractions, expected):
    provenance = Provenance(species=frozenset(["horse"]))
    for fraction in fractions:
        provenance |= Provenance(donkified_fraction=fraction)
    note = describe_transfer("donkey", {Stage.LANDMARKS: provenance})
    assert f". {expected}" in note if expected else "warped" not in note
