"""Saving a module from the user's own Trainer as a complete model."""

from pathlib import Path

from equinet.datamodule import EquineDataModule
from equinet.io.files import resolve_output_directory
from equinet.models.module import NetworkModule
from equinet.models.pain.stage import DeepScorer
from equinet.models.trainer_factory import TrainerFactory
from equinet.reports.model_card import write_model_card
from equinet.storage.model_directory import ModelDirectory
from equinet.training.cluster import DistributedContext
from equinet.training.config import Config
from equinet.training.label_provenance import load_labeller_provenance
from equinet.training.model_fitting import fit_model
from equinet.training.plan import prepare_output_model, select_methods_to_train


def save_model(module: NetworkModule, data: EquineDataModule, out: str | Path) -> Path:
    """Write a model with `module` as one stage, and with the other stages from `data.model`.

    Args:
        module: The trained module.
        data: What it was trained on. The validation animals set the thresholds, and the model
            records the training and validation records as seen.
        out: A new or empty directory.

    Returns:
        The model directory inside `out`.
    """
    model_path = resolve_output_directory(out, "train") / "model"
    data.setup()
    module.configure_for_data(data, adopt_definitions=False)
    # The DataModule has already filled in the landmarks that a PainModule was trained on.
    config = Config(stages=[module.stage.value], pain=DeepScorer(labelled_landmarks=True))
    base = ModelDirectory.from_path(data.model)
    methods = select_methods_to_train(config, data.labels, base)
    model = fit_model(
        prepare_output_model(methods, data.labels, base, model_path),
        methods,
        data,
        TrainerFactory(trained_module=module),
        DistributedContext(),
        init=base,
        labeller_provenance=load_labeller_provenance(config.labelled_by),
    )
    write_model_card(model.directory, "", None)
    return model_path
