"""The sentences that state the label source of each item."""

from equinet.storage.label_sources import describe_label_sources


def test_mixed_sources_are_described_by_item():
    description = describe_label_sources({"ears": "observer", "mouth": "model", "eye": "model"})
    assert "The grades of mouth, eye were learnt from model-labelled photos" in description
    assert "The grades of ears were learnt from grades that people gave" in description
