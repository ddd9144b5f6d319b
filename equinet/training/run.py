"""A training run: validate the data, hold out animals, fit, and evaluate."""

import logging
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from equinet.annotations.records import LabelSet, Split, Stage
from equinet.data.target import Target
from equinet.datamodule import EquineDataModule
from equinet.errors import EquinetError
from equinet.evaluation.evaluator import Evaluation
from equinet.io.files import remove_partial_files, resolve_output_directory
from equinet.models.runtime import Runtime
from equinet.models.trainer_factory import TrainerFactory
from equinet.pipeline.auto_labelling import report_excluded_records
from equinet.pipeline.pipeline import Pipeline
from equinet.pipeline.stages import import_method_class
from equinet.reports.evaluation import write_evaluation
from equinet.reports.failure_cases import select_failure_cases
from equinet.reports.model_card import write_model_card
from equinet.storage.history import describe_changes
from equinet.storage.model_directory import STARTER, ModelDirectory
from equinet.training.cluster import DistributedContext
from equinet.training.config import Config, reject_unused_settings
from equinet.training.distillation import Teacher, add_pseudo_labels
from equinet.training.label_provenance import load_labeller_provenance
from equinet.training.model_fitting import FittedModel, fit_model
from equinet.training.plan import prepare_output_model, select_methods_to_train
from equinet.training.resume import write_or_verify_run_state
from equinet.training.run_evaluation import evaluate_run, list_undetected_records
from equinet.training.tracking import RunLogger
from equinet.training.trainer_arguments import instantiate_trainer_arguments
from equinet.training.validation_protocol import SplitPlan, choose_splits

log = logging.getLogger(__name__)


class TrainingResult(NamedTuple):
    """What a finished run reports in the terminal.

    Attributes:
        change_descriptions: Sentences on what the run changed.
        withholds_all_items: Whether it trained a scorer that grades nothing.
        evaluation: None if there were no test animals.
        init_evaluation: That of --init on the same animals, if there is one.
        evaluation_note: Why the run did not use one test set, unless the user asked for that.
    """

    output_directory: Path
    change_descriptions: list[str]
    withholds_all_items: bool
    evaluation: Evaluation | None
    init_evaluation: Evaluation | None
    evaluation_note: str


def run_training(config: Config, teacher: Teacher | None = None) -> TrainingResult | None:
    """Train and evaluate a model. Returns None on every rank but zero.

    Args:
        teacher: If given, its pseudo-labels are added to the training records.
    """
    device_type = _create_runtime(config).device_type
    context = DistributedContext.launch_processes(device_type, config.trainer)
    if not context.is_global_zero:
        logging.getLogger("equinet").setLevel(logging.ERROR)
    data = build_datamodule(config)
    run_directory, plan = context.run_on_rank_zero(_prepare_run, config, data, bool(teacher))
    with RunLogger(config, run_directory, context.is_global_zero) as run_logger:
        _log_split_plan(plan, run_directory)
        pseudo_labels = None
        if teacher:
            label_directory = run_directory / "unlabelled"
            pseudo_labels = context.run_on_rank_zero(
                teacher.generate_pseudo_labels, label_directory
            )

        def fit_labels(labels: LabelSet, fold_name: str = "") -> FittedModel:
            labels = add_pseudo_labels(labels, pseudo_labels) if pseudo_labels else labels
            split_data = data.replace_labels(labels)
            return fit_split(config, split_data, run_directory, run_logger, context, fold_name)

        fold_tests = []
        for fold_number, fold_labels in enumerate(plan.folds, start=1):
            log.info("fold %d of %d", fold_number, len(plan.folds))
            fold_model = fit_labels(fold_labels, f"fold_{fold_number}")
            fold_tests.append((fold_model.directory, fold_labels))
        model = fit_labels(plan.final)
        if not context.is_global_zero:
            return None
        tests = fold_tests or [(model.directory, plan.final)]
        init = _open_base_model(config) if config.init else None
        evaluation, init_evaluation = evaluate_run(tests, init, _create_runtime(config))
        result = TrainingResult(
            run_directory,
            describe_changes(model.directory.read_changes()),
            _withholds_all_items(model.directory),
            evaluation,
            init_evaluation,
            plan.note,
        )
        _write_results(config, model, result, run_logger)
    if config.split.folds == "animals":
        _remove_fold_models(result)
    return result


def fit_split(
    config: Config,
    data: EquineDataModule,
    run_directory: Path,
    run_logger: RunLogger,
    context: DistributedContext,
    fold_name: str = "",
) -> FittedModel:
    """Fit one model on `data.labels`, or finish an interrupted fit.

    Args:
        fold_name: The subdirectory of a fold's model; empty for the run's own model.
    """
    base, directory = _open_base_model(config), run_directory / fold_name
    methods = select_methods_to_train(replace(config, out=str(directory)), data.labels, base)
    trainer_arguments = context.drop_device_arguments(config.trainer)
    trainers = TrainerFactory(
        _create_runtime(config),
        checkpoint_directory=directory / "checkpoints",
        create_loggers=partial(run_logger.create_loggers, fold_name),
        create_user_arguments=partial(instantiate_trainer_arguments, trainer_arguments),
        distributed_arguments=context.trainer_arguments,
        is_global_zero=context.is_global_zero,
    )
    target = None
    if config.target and context.is_global_zero:  # The other ranks never read the sheets.
        target = Target.from_argument(config.target, data.source_labels)
    model = fit_model(
        prepare_output_model(methods, data.labels, base, directory / "model"),
        methods,
        data,
        trainers,
        context,
        init=base if config.init else None,
        labeller_provenance=load_labeller_provenance(config.labelled_by),
        target=target,
        description=config.description,
    )
    if fold_name and context.is_global_zero:
        shutil.rmtree(directory / "checkpoints", ignore_errors=True)
    return model


def train_without_evaluation(config: Config, labels: LabelSet, run_directory: Path) -> Pipeline:
    """Write a run directory for `labels`, whose records have splits, and return its model."""
    write_or_verify_run_state(config, labels, [], run_directory)
    data = build_datamodule(config).replace_labels(labels)
    with RunLogger(config, run_directory) as run_logger:
        model = fit_split(config, data, run_directory, run_logger, DistributedContext())
        report_excluded_records(model.excluded_records, run_directory)
    write_model_card(model.directory, config.description, None)
    return Pipeline(model.directory, _create_runtime(config))


def build_datamodule(config: Config) -> EquineDataModule:
    """Return the run's DataModule for the detector stage, whose setup runs no model."""
    return EquineDataModule(
        config.data,
        stage=Stage.DETECTOR,
        species=config.species,
        scale=config.scale,
        target=config.target,
        test=config.split.test,
        val=config.split.val,
        split_seed=config.split.seed,
        one_photo_per_animal=config.one_photo_per_animal,
        model=config.init or STARTER,
        inherit_splits=bool(config.init),
        workers=config.workers,
        seed=config.seed,
    )


def resolve_run_directory(
    config: Config, command: str = "train", marker_file_name: str = "config.yaml"
) -> Path:
    """Return `config.out` if it is unused, or with --resume if it holds `marker_file_name`."""
    if not config.resume:
        return resolve_output_directory(config.out, command, ", or continue that run with --resume")
    if config.out is None:
        raise EquinetError("--resume needs the run's directory: pass --out DIR")
    run_directory = Path(config.out)
    remove_partial_files(run_directory)
    if (run_directory / marker_file_name).exists():
        return run_directory
    # A cluster job passes --resume on its first start too.
    return resolve_output_directory(run_directory, command)


def _prepare_run(
    config: Config, data: EquineDataModule, has_teacher: bool
) -> tuple[Path, SplitPlan]:
    """Raise every error that can be found in advance, and then record the settings and splits."""
    run_directory, base = resolve_run_directory(config), _open_base_model(config)
    Pipeline(base, "cpu").load_all_stages()
    load_labeller_provenance(config.labelled_by)
    data.setup()
    plan = choose_splits(data, config.split.folds)
    methods = select_methods_to_train(config, plan.final, base)
    prepare_output_model(methods, plan.final, base, run_directory)
    # A teacher may supply labels for any stage.
    effective_settings = config.get_effective_settings(None if has_teacher else methods.values())
    reject_unused_settings(config.command_line_settings, effective_settings)
    write_or_verify_run_state(config, plan.final, plan.folds, run_directory)
    return run_directory, plan


def _log_split_plan(plan: SplitPlan, run_directory: Path) -> None:
    splits = [record.split for record in plan.final.records]
    counts = ", ".join(f"{splits.count(split)} {split} rows" for split in Split)
    log.info("training in %s on %s", run_directory, counts)
    if plan.note:
        log.warning(plan.note)


def _write_results(
    config: Config, model: FittedModel, result: TrainingResult, run_logger: RunLogger
) -> None:
    directory, evaluation = result.output_directory, result.evaluation
    undetected_records = list_undetected_records(evaluation) if evaluation else []
    report_excluded_records(model.excluded_records + undetected_records, directory)
    write_model_card(model.directory, config.description, evaluation)
    if evaluation:
        failure_cases = select_failure_cases(evaluation)
        write_evaluation(
            evaluation,
            directory.name,
            directory,
            failure_cases,
            result.init_evaluation,
            result.change_descriptions,
        )
        run_logger.log_results(evaluation, failure_cases, result.init_evaluation)
    run_logger.log_model(model.directory)


def _remove_fold_models(result: TrainingResult) -> None:
    if result.evaluation:
        _ = result.evaluation.notes  # Caches what they read from the folds' models.
    for fold_directory in result.output_directory.glob("fold_*"):
        shutil.rmtree(fold_directory)


def _withholds_all_items(model: ModelDirectory) -> bool:
    """Return whether the run trained a scorer that `must_grade`, and the model gives no result."""
    is_trained = (model.path / Stage.PAIN / "changes.json").exists()
    if not is_trained or not import_method_class(model.read_stage_kind(Stage.PAIN)).must_grade:
        return False
    if model.target_calibration and not model.target_calibration.withheld_reason:
        return False
    return all(item.withheld_reason for item in model.item_calibrations.values())


def _open_base_model(config: Config) -> ModelDirectory:
    return ModelDirectory.from_path(config.init or STARTER)


def _create_runtime(config: Config) -> Runtime:
    return Runtime(config.device, config.precision, cache_descriptors=True)
