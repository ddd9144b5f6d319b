"""The number and the lifetime of loader worker processes."""

import gc
import multiprocessing

import pytest
from lightning_fabric.plugins.environments.slurm import SLURMEnvironment
from pytorch_lightning import Callback, Trainer

from equinet import EquineDataModule, PoseModule
from equinet.data.loaders import get_default_worker_count
from equinet.models.runtime import Runtime
from equinet.models.trainer_factory import TrainerFactory

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::UserWarning")
TRAINER_OPTIONS = {
    "accelerator": "cpu",
    "logger": False,
    "enable_checkpointing": False,
    "enable_progress_bar": False,
}


@pytest.fixture
def list_workers():
    """List the live child processes that the test started. Garbage collection is disabled."""
    existing_processes = set(multiprocessing.active_children())
    gc.disable()
    yield lambda: set(multiprocessing.active_children()) - existing_processes
    gc.enable()


class WorkerProbe(Callback):
    """Record the workers during training, and raise `error_type` in the second epoch."""

    def __init__(self, list_workers, error_type=None):
        self.list_workers = list_workers
        self.error_type = error_type
        self.workers = set()

    def on_train_batch_end(self, trainer, *_):
        self.workers |= self.list_workers()
        if self.error_type and trainer.current_epoch == 1:
            raise self.error_type


def create_module(tune=True):
    return PoseModule("test_resnet", pretrained=False, size=32, tune=tune)


def create_datamodule(path, **options):
    datamodule = EquineDataModule(path, stage="pose", workers=2, batch_size=2, **options)
    datamodule.setup()
    return datamodule


def test_workers_exit_after_fit(small_dataset, list_workers):
    probe = WorkerProbe(list_workers)
    trainer = Trainer(max_epochs=3, callbacks=[probe], **TRAINER_OPTIONS)
    trainer.fit(create_module(), create_datamodule(small_dataset))
    assert len(probe.workers) == 4  # Two for training and two for validation, in all epochs.
    assert not list_workers()


def test_workers_exit_after_trainer_factory_fit(small_dataset, list_workers):
    probe = WorkerProbe(list_workers)
    trainer_factory = TrainerFactory(
        Runtime("cpu"), create_user_arguments=lambda: {"callbacks": [probe]}, is_global_zero=False
    )
    trainer_factory.fit(create_module(), create_datamodule(small_dataset), epochs=2)
    assert len(probe.workers) == 4
    assert not list_workers()


@pytest.mark.parametrize(
    ("error_type", "expected_type"), [(ValueError, ValueError), (KeyboardInterrupt, SystemExit)]
)
def test_workers_exit_on_exception(
    small_dataset, list_workers, error_type, expected_type, monkeypatch
):
    monkeypatch.setattr("signal.signal", lambda *_: None)  # Lightning would leave SIGINT ignored.
    probe = WorkerProbe(list_workers, error_type)
    trainer = Trainer(max_epochs=3, callbacks=[probe], **TRAINER_OPTIONS)
    with pytest.raises(expected_type):
        trainer.fit(create_module(), create_datamodule(small_dataset))
    assert len(probe.workers) == 4
    assert not list_workers()


def test_workers_exit_if_feature_caching_fails(small_dataset, list_workers):
    module, worker_counts = create_module(tune=False), []

    def fail_encoding(images):
        worker_counts.append(len(list_workers()))
        raise MemoryError

    module.encode_images = fail_encoding
    with pytest.raises(MemoryError) as error_info:
        Trainer(max_epochs=1, **TRAINER_OPTIONS).fit(
            module, create_datamodule(small_dataset, copies=4)
        )
    assert worker_counts[0] == 2
    assert not list_workers(), error_info  # The traceback still references the loader.


def test_validation_starts_one_worker_per_batch(small_dataset):
    datamodule = create_datamodule(small_dataset).replace_options(workers=12, batch_size=4)
    loader = datamodule.val_dataloader()
    assert loader.num_workers == len(loader) < 12


def test_loader_is_reusable_after_fit(small_dataset, list_workers):
    loader = create_datamodule(small_dataset, size=32).train_dataloader()
    for _ in range(2):
        trainer = Trainer(max_epochs=1, **TRAINER_OPTIONS)
        trainer.fit(create_module(), loader)
        assert trainer.global_step == len(loader)
        assert not list_workers()


@pytest.mark.parametrize(
    ("core_count", "rank_count", "expected_count"), [(64, 1, 12), (8, 1, 7), (16, 4, 3), (2, 4, 0)]
)
def test_ranks_share_cores(monkeypatch, core_count, rank_count, expected_count):
    monkeypatch.setattr("equinet.data.loaders.count_available_cores", lambda: core_count)
    trainer = Trainer(devices=rank_count, **TRAINER_OPTIONS)
    assert get_default_worker_count(trainer) == expected_count


@pytest.mark.parametrize("allowed_core_count", [8, 32], ids=["bound", "unbound"])
def test_slurm_task_uses_its_allocation(monkeypatch, allowed_core_count):
    monkeypatch.setattr("equinet.data.loaders.count_available_cores", lambda: allowed_core_count)
    for name, value in {"CPUS_PER_TASK": 8, "NTASKS": 4, "NTASKS_PER_NODE": 4}.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    for name in ("PROCID", "LOCALID", "NODEID"):
        monkeypatch.setenv(f"SLURM_{name}", "0")
    trainer = Trainer(devices=4, strategy="ddp", plugins=[SLURMEnvironment()], **TRAINER_OPTIONS)
    assert get_default_worker_count(trainer) == 7
