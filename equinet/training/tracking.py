"""A run's logs: always train.log and CSV files, and Weights & Biases if a project is set."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any, Self

from pytorch_lightning.loggers import CSVLogger, Logger, WandbLogger

from equinet.annotations.sheets.columns import list_landmark_columns
from equinet.errors import EquinetError
from equinet.evaluation.comparison import compute_paired_estimates
from equinet.evaluation.evaluator import ALL_SUBSET, Evaluation
from equinet.io.files import write_text
from equinet.reports.failure_cases import FailureCase
from equinet.storage.model_directory import ModelDirectory
from equinet.training.config import Config

if TYPE_CHECKING:
    from wandb import Run

log = logging.getLogger(__name__)

# By default, a finished run would wait for its upload until the end of an outage.
_UPLOAD_TIMEOUT_S = 600


class RunLogger:
    """The logs of one run. As a context manager, it copies the package's messages to train.log.

    All networks and folds log to one W&B run, which `--resume` continues.

    Args:
        config: The settings of the run.
        run_directory: The run's output directory. The logs go to its `logs` subdirectory.
        is_global_zero: Whether this process has rank zero. No other process starts a W&B run.
    """

    def __init__(self, config: Config, run_directory: Path, is_global_zero: bool = True) -> None:
        self.run_directory = run_directory
        self.log_directory = run_directory / "logs"
        self.log_directory.mkdir(parents=True, exist_ok=True)
        self.file_handler = logging.FileHandler(
            self.log_directory / "train.log", encoding="utf-8", delay=True
        )
        self.file_handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
        self.log_images = config.wandb.log_images
        self.wandb_run: Run | None = None
        if is_global_zero and config.wandb.project:
            self.wandb_run = _start_wandb_run(config, run_directory)

    def __enter__(self) -> Self:
        logging.getLogger("equinet").addHandler(self.file_handler)
        return self

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        if self.wandb_run:
            with _suppress_wandb_errors():
                self.wandb_run.finish(exit_code=0 if error is None else 1)
        logging.getLogger("equinet").removeHandler(self.file_handler)
        self.file_handler.close()

    def create_loggers(self, fold_name: str, network_name: str) -> list[Logger]:
        """Return the Lightning loggers for the training of one network.

        Args:
            fold_name: The cross-validation fold, such as "fold_1". Empty for the final model.
            network_name: The network, such as "landmarks".
        """
        name = f"{fold_name}/{network_name}" if fold_name else network_name
        loggers: list[Logger] = [CSVLogger(self.log_directory, name=name)]
        if self.wandb_run:
            loggers.append(_FaultTolerantWandbLogger(name, self.wandb_run))
        return loggers

    def log_results(
        self,
        evaluation: Evaluation,
        failure_cases: Mapping[str, list[FailureCase]],
        init_evaluation: Evaluation | None,
    ) -> None:
        """Send the test results to W&B. Call it after `write_evaluation` wrote predictions.csv.

        Args:
            evaluation: The evaluation of the trained model.
            failure_cases: The test images with the largest errors, by kind of error. They are
                uploaded only with `wandb.log_images`.
            init_evaluation: The evaluation of `--init` on the same animals, if there is one.
        """
        if not self.wandb_run:
            return
        with _suppress_wandb_errors():
            _log_test_metrics(self.wandb_run, evaluation, init_evaluation)
            _log_predictions(self.wandb_run, evaluation, self.run_directory / "predictions.csv")
            _log_confusion_matrices(self.wandb_run, evaluation)
            if self.log_images:
                _log_overlays(self.wandb_run, failure_cases)

    def log_model(self, model: ModelDirectory) -> None:
        """Upload `model` to W&B, and log `val/kappa`, the objective of sweeps/pain.yaml."""
        if not self.wandb_run:
            return
        calibrations = model.item_calibrations.values()
        with _suppress_wandb_errors():
            if kappas := [item.kappa for item in calibrations if item.kappa is not None]:
                self.wandb_run.log({"val/kappa": fmean(kappas)})
            if self.wandb_run.offline:
                log.info("W&B is offline, so the model is not uploaded; it is in %s", model.path)
            else:
                self.wandb_run.log_model(model.path, name=f"model-{self.wandb_run.id}")


class _FaultTolerantWandbLogger(WandbLogger):
    """Logs one network's metrics under `metric_prefix`, and only warns if W&B fails."""

    def __init__(self, metric_prefix: str, wandb_run: Run) -> None:
        super().__init__(experiment=wandb_run)
        self.metric_prefix = metric_prefix

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        prefixed_metrics = {f"{self.metric_prefix}/{k}": value for k, value in metrics.items()}
        with _suppress_wandb_errors():
            super().log_metrics(prefixed_metrics, step)

    def log_hyperparams(self, params: object) -> None:
        """Do nothing: `wandb.init` has logged the run's settings."""


def _log_test_metrics(
    wandb_run: Run, evaluation: Evaluation, init_evaluation: Evaluation | None
) -> None:
    estimates = evaluation.metrics[ALL_SUBSET]
    wandb_run.summary.update({f"test/{name}": e.value for name, e in estimates.items()})
    if not init_evaluation:
        return
    for name, pair in compute_paired_estimates(init_evaluation, evaluation).items():
        wandb_run.summary.update(
            {
                f"before/{name}": pair.first.value,
                f"after/{name}": pair.second.value,
                f"change/{name}": pair.difference.value,
            }
        )


def _log_predictions(wandb_run: Run, evaluation: Evaluation, predictions_path: Path) -> None:
    import pandas as pd
    import wandb

    predictions = pd.read_csv(predictions_path, dtype={"animal_id": str})
    # Three columns for each landmark would crowd out the grades.
    landmark_columns = list_landmark_columns(evaluation.model_directory.scheme, ("x", "y", "conf"))
    table = wandb.Table(dataframe=predictions.drop(columns=landmark_columns))
    wandb_run.log({"predictions": table})


def _log_confusion_matrices(wandb_run: Run, evaluation: Evaluation) -> None:
    import wandb

    for name, (labels, counts) in evaluation.compute_confusion_matrices().items():
        rows: list[Any] = [
            [label, *row] for label, row in zip(labels, counts.tolist(), strict=False)
        ]
        wandb_run.log({f"confusion/{name}": wandb.Table(["labelled", *labels], rows)})


def _log_overlays(wandb_run: Run, failure_cases: Mapping[str, list[FailureCase]]) -> None:
    import wandb

    overlays = [
        wandb.Image(case.overlay_image, caption=case.caption)
        for cases in failure_cases.values()
        for case in cases
    ]
    wandb_run.log({"overlays": overlays})


@contextmanager
def _suppress_wandb_errors() -> Iterator[None]:
    """Log an exception of the block as a warning, so that an outage does not stop the training."""
    try:
        yield
    except Exception as error:  # W&B's client raises many unrelated types.
        log.warning("W&B failed (%s); the run continues, and writes its results to --out", error)


def _start_wandb_run(config: Config, run_directory: Path) -> Run:
    """Start a W&B run, or resume the one in logs/wandb_id. It is offline if the server is down."""
    import wandb

    run_id_path = run_directory / "logs" / "wandb_id"
    init_arguments: dict[str, Any] = {
        "project": config.wandb.project,
        "entity": config.wandb.entity,
        "name": run_directory.name,
        "dir": run_directory,
        "config": config.get_effective_settings(),
        "id": run_id_path.read_text() if run_id_path.exists() else None,
        "resume": "allow",
        "settings": wandb.Settings(finish_timeout=_UPLOAD_TIMEOUT_S),
    }
    mode: Any = wandb.setup().settings.mode  # From WANDB_MODE or W&B's settings file.
    if config.wandb.offline and mode != "disabled":
        mode = "offline"
    try:
        if mode == "online" and not wandb.login(timeout=1, prompt=False):
            raise EquinetError(
                "W&B is not logged in: run `wandb login`, or pass --wandb.offline true"
            )
        wandb_run = wandb.init(**init_arguments, mode=mode)
    except (wandb.errors.Error, OSError) as error:
        log.warning("W&B is not available (%s); logging offline, to `wandb sync` later", error)
        wandb.teardown()
        wandb_run = wandb.init(**init_arguments, mode="offline")
    write_text(run_id_path, wandb_run.id)
    return wandb_run
