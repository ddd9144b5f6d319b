from equinet.anatomy.scale import Scale


def make_hgs_variant(**item_overrides):
    """Return the `hgs` scale with `item_overrides` applied to the definition of every item."""
    definition = Scale.load("hgs").definition
    items = {name: entry | item_overrides for name, entry in definition["items"].items()}
    return Scale.from_definition(definition | {"items": items})


def test_equality_ignores_grade_descriptions():
    descriptions = ["Not present", "Moderately present", "Obviously present"]
    assert make_hgs_variant(grades=descriptions) == make_hgs_variant()


def test_equality_depends_on_grade_count():
    assert make_hgs_variant(grades=["Absent", "Present"]) != make_hgs_variant()


def test_equality_depends_on_region():
    assert make_hgs_variant(region="eye") != make_hgs_variant()
