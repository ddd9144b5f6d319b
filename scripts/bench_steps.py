"""Compare the time of real training steps with that of the bare network on a preloaded batch."""

import tempfile
import time
from argparse import ArgumentParser
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import cv2
import numpy as np
import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from torch.utils.data import default_collate

from equinet.annotations.records import Split
from equinet.cli.settings import parse_config
from equinet.data.feature_cache import CachedFeatureDataset
from equinet.data.feature_extraction import get_encoding_thread_count, get_feature_batch_size
from equinet.data.synthetic.dataset import write_synthetic_dataset
from equinet.datamodule import EquineDataModule
from equinet.models.module import NetworkModule
from equinet.models.trainer_factory import TrainerFactory
from equinet.reports.tables import Table
from equinet.training.run import build_datamodule, train_without_evaluation

_TRAINING_ARGS = (
    "--config fast --split.folds 0 --split.test 0 --split.val 0 --pose.method deep "
    "--pose.network.tune true --pose.network.batch_size 32 --pain.labelled_landmarks true"
)
_EPOCH_COUNT = 3
_BARE_STEP_COUNT = 30
_LOADER_EXAMPLE_COUNT = 300
_HEADER = [
    "a step of",
    "in training",
    "bare",
    "speed",
    "examples a second: the bare network",
    "one core's loader",
]
_original_fit = TrainerFactory.fit  # `main` patches the attribute.


class StepTimes(NamedTuple):
    """The mean duration of a step in training, and on a preloaded batch without Lightning."""

    training_s: float
    bare_s: float


@dataclass(frozen=True)
class StepBenchmark:
    """One row of the table."""

    name: str
    batch_size: int
    times: StepTimes
    loader_examples_per_s: float

    def format_cells(self) -> list[str]:
        training_s, bare_s = self.times
        return [
            self.name,
            f"{1000 * training_s:.0f} ms",
            f"{1000 * bare_s:.0f} ms",
            f"{bare_s / training_s:.0%}",
            f"{self.batch_size / bare_s:.0f}",
            f"{self.loader_examples_per_s:.0f}",
        ]


def get_synchronized_time_s() -> float:
    """Return the time once all queued CUDA kernels have finished."""
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()


class StepTimer(Callback):
    """Records the `StepTimes` of each epoch.

    The bare steps run after the epoch's last batch, when no worker can use the pause to prefetch.
    """

    def __init__(self, module: NetworkModule) -> None:
        self.epoch_times: list[StepTimes] = []
        self._module_copy = deepcopy(module)
        self._epoch_start_s = 0.0

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._epoch_start_s = get_synchronized_time_s()

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if trainer.is_last_batch:
            step_count = batch_idx + 1
            training_s = (get_synchronized_time_s() - self._epoch_start_s) / step_count
            bare_s = self._time_bare_step(trainer, batch, min(step_count, _BARE_STEP_COUNT))
            self.epoch_times.append(StepTimes(training_s, bare_s))

    def _time_bare_step(self, trainer: Trainer, batch: Any, step_count: int) -> float:
        module = self._module_copy.to(trainer.strategy.root_device).train()
        module.trainer = trainer
        parameters = [parameter for parameter in module.parameters() if parameter.requires_grad]
        optimizer = torch.optim.AdamW(parameters, lr=0, fused=True)

        def run_step() -> None:
            optimizer.zero_grad()
            with trainer.precision_plugin.forward_context():
                loss = module.run_step(batch).loss
            torch.autograd.backward(loss)
            optimizer.step()

        run_step()  # Not timed: it allocates the optimizer's state.
        start_s = get_synchronized_time_s()
        for _ in range(step_count):
            run_step()
        return (get_synchronized_time_s() - start_s) / step_count


def measure_loader_throughput(data: EquineDataModule, image_size: int) -> float:
    """Return the examples per second of one core that, like a worker, decodes every image anew."""
    dataset = data.replace_options(size=image_size, workers=1).build_dataset(Split.TRAIN)
    indices = np.random.default_rng(0).integers(len(dataset), size=_LOADER_EXAMPLE_COUNT).tolist()
    thread_count = cv2.getNumThreads()
    cv2.setNumThreads(0)
    start_s = time.perf_counter()
    for index in indices:
        dataset[index]
    duration_s = time.perf_counter() - start_s
    cv2.setNumThreads(thread_count)
    return len(indices) / duration_s


def time_feature_extraction(
    module: NetworkModule, data: EquineDataModule, batch_size: int
) -> StepTimes:
    """Return the time that the frozen backbone's features take per batch."""
    data = data.replace_options()  # A copy whose feature cache is empty.
    data.trainer = module.trainer
    start_s = get_synchronized_time_s()
    data.train_dataloader()  # Fills the feature cache.
    duration_s = get_synchronized_time_s() - start_s
    dataset = data.build_dataset(Split.TRAIN)
    batch_count = len(dataset) * data.copies / batch_size

    batches = [default_collate([dataset[i] for i in range(batch_size)])] * _BARE_STEP_COUNT
    thread_count = get_encoding_thread_count(data.loaders)
    start_s = get_synchronized_time_s()
    CachedFeatureDataset(dataset, 1, lambda _: batches, module.encode_images, thread_count)
    bare_duration_s = get_synchronized_time_s() - start_s
    return StepTimes(duration_s / batch_count, bare_duration_s / _BARE_STEP_COUNT)


def benchmark_module(
    trainers: TrainerFactory, module: NetworkModule, data: EquineDataModule
) -> list[StepBenchmark]:
    """Train `module` briefly. A frozen backbone gives a second result, for feature extraction."""
    timer = StepTimer(module)
    timed_trainers = replace(trainers, create_user_arguments=lambda: {"callbacks": [timer]})
    _original_fit(timed_trainers, module, data, _EPOCH_COUNT)
    throughput = measure_loader_throughput(data, module.size)

    # Skip the first epoch, which fills the image cache.
    step_times = StepTimes(*np.mean(timer.epoch_times[1:], axis=0))
    if module.hparams.tune:
        return [StepBenchmark(module.name, data.batch_size, step_times, throughput)]
    feature_batch_size = get_feature_batch_size(data.loaders)
    feature_times = time_feature_extraction(module, data, feature_batch_size)
    return [
        StepBenchmark(
            f"{module.name}, computing features", feature_batch_size, feature_times, throughput
        ),
        StepBenchmark(
            f"{module.name}, on cached features", data.batch_size, step_times, throughput
        ),
    ]


def main() -> None:
    parser = ArgumentParser(description=__doc__, epilog="Other arguments are training settings.")
    parser.add_argument("--data", help="a dataset; by default, synthetic heads")
    args, user_training_args = parser.parse_known_args()
    benchmarks: list[StepBenchmark] = []

    def fit_with_benchmark(
        trainers: TrainerFactory, module: NetworkModule, data: EquineDataModule, epochs: int
    ) -> None:
        benchmarks.extend(benchmark_module(trainers, module, data))

    with tempfile.TemporaryDirectory() as directory:
        if not args.data:
            write_synthetic_dataset(Path(directory), horse_count=100, donkey_count=0, seed=2020)
        config = parse_config(
            [*_TRAINING_ARGS.split(), "--data", args.data or directory, *user_training_args]
        )
        labels = build_datamodule(config).labels
        with patch.object(TrainerFactory, "fit", fit_with_benchmark):
            train_without_evaluation(config, labels, Path(directory, "run"))
    print(Table("", _HEADER, [benchmark.format_cells() for benchmark in benchmarks]).to_markdown())


if __name__ == "__main__":
    main()
