"""Determine which stages are evaluated on a species that they were not trained on."""

from collections.abc import Mapping

from equinet.annotations.identity import KNOWN_SPECIES
from equinet.annotations.records import Stage
from equinet.storage.model_directory import ModelDirectory
from equinet.storage.provenance import UNKNOWN_SPECIES, Provenance

ProvenanceByStage = Mapping[Stage, Provenance]
"""Per stage, the union of its provenance and that of the earlier stages."""


def accumulate_provenance(model: ModelDirectory, stages: tuple[Stage, ...]) -> ProvenanceByStage:
    """Return the cumulative provenance of each of `stages` that `model` has."""
    provenances, cumulative = {}, Provenance()
    for stage in filter(model.has_stage, stages):
        provenances[stage] = cumulative = cumulative | model.read_provenance(stage)
    return provenances


def find_transfer_stages(species: str, provenances: ProvenanceByStage) -> list[Stage]:
    """Return the stages whose images, initial weights and labels all exclude `species`."""
    return [
        stage
        for stage in _find_unexposed_stages(species, provenances)
        if not provenances[stage].has_unknown_origin
    ]


def describe_transfer(species: str, provenances: ProvenanceByStage) -> str:
    """Return the sentences that say whether the metrics on `species` measure transfer."""
    transfer_stages = find_transfer_stages(species, provenances)
    unexposed_stages = _find_unexposed_stages(species, provenances)
    sentences = []
    if transfer_stages:
        sentences.append(
            f"Transfer: the figures of {', '.join(transfer_stages)} on {species} come from "
            f"stages that have seen no {species}."
        )
    if unverified_stages := [stage for stage in unexposed_stages if stage not in transfer_stages]:
        sentences.append(
            f"Not shown to be transfer: {', '.join(unverified_stages)} saw no {species} photo, but "
            "learnt from the labels of a model whose training data are unknown. Name that model "
            "with --labelled_by when training."
        )
    if unexposed_stages:
        if species == "donkey":
            sentences += _describe_warping(provenances[unexposed_stages[-1]])
        return " ".join(sentences)
    if all(species in provenance.species for provenance in provenances.values()):
        return f"Not transfer: the model has seen {species} photos, or learnt from one that has."
    seen_species = {name for provenance in provenances.values() for name in provenance.species}
    display_names = sorted(
        "unstated species" if name == UNKNOWN_SPECIES else name for name in seen_species
    )
    return (
        f"The names do not show whether the figures on {species} are transfer: the model has seen "
        f"photos of {', '.join(display_names)}."
    )


def _find_unexposed_stages(species: str, provenances: ProvenanceByStage) -> list[Stage]:
    """Return the stages whose training images are all of other known species.

    An unrecognized name, such as `pony`, may be a synonym of `species`, so it proves nothing.
    """
    other_species = KNOWN_SPECIES - {species}
    return [
        stage
        for stage in provenances
        if species in KNOWN_SPECIES and provenances[stage].species <= other_species
    ]


def _describe_warping(provenance: Provenance) -> list[str]:
    fraction = provenance.donkified_fraction
    if fraction == 0:
        return []
    amount = "An unrecorded fraction (30% by default)" if fraction is None else f"{fraction:.0%}"
    return [
        f"{amount} of the training horses were warped to a donkey's proportions, which adapts the "
        "model to donkeys; --landmarks.donkify 0 and --pain.donkify 0 train without that."
    ]
