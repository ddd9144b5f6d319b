"""The Lightning modules and the DataModule in a user's own Trainer."""

import subprocess
import sys
from typing import NamedTuple

import pytest
import torch
from pytorch_lightning import Trainer

from equinet import (
    DetectorModule,
    EquineDataModule,
    LandmarkModule,
    PainModule,
    Pipeline,
    PoseModule,
    save_model,
)
from equinet.annotations.records import Split
from equinet.data.synthetic.dataset import write_synthetic_dataset
from equinet.errors import EquinetError
from equinet.models.module import NetworkModule
from tests.support import FORMAT_1_DIRECTORY, read_dataset_rows, write_csv_rows

TINY_OPTIONS = {"backbone": "test_resnet", "pretrained": False, "size": 64}
MODULE_TYPES = {
    "detector": DetectorModule,
    "pose": PoseModule,
    "landmarks": LandmarkModule,
    "pain": PainModule,
}
METRIC_NAMES = {"detector": "recall", "pose": "f1", "landmarks": "error", "pain": "kappa"}
pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::UserWarning")


class TrainingResult(NamedTuple):
    module: NetworkModule
    data: EquineDataModule
    trainer: Trainer
    logged_names: set[str]

    def load_checkpoint(self):
        checkpoint_path = self.trainer.checkpoint_callback.best_model_path
        return type(self.module).load_from_checkpoint(checkpoint_path)

    def run_test(self, module):
        (metrics,) = self.trainer.test(module, datamodule=self.data, verbose=False)
        return metrics


def create_trainer(root_directory, max_epochs=2, **options):
    return Trainer(
        default_root_dir=root_directory, max_epochs=max_epochs, enable_progress_bar=False, **options
    )


def fit_module(module, data, root_directory, **options):
    trainer = create_trainer(root_directory, **options)
    trainer.fit(module, datamodule=data)
    return TrainingResult(module, data, trainer, set(trainer.callback_metrics))


@pytest.fixture(scope="module", params=MODULE_TYPES)
def training(request, small_dataset, tmp_path_factory):
    """A short training of each stage's module, with a tuned backbone."""
    stage = request.param
    data = EquineDataModule(small_dataset, stage=stage, model=FORMAT_1_DIRECTORY)
    module = MODULE_TYPES[stage](**TINY_OPTIONS, tune=True)
    return fit_module(module, data, tmp_path_factory.mktemp(stage), max_epochs=4)


@pytest.fixture(scope="module")
def arfap_training(small_dataset, tmp_path_factory):
    """A training of a default PainModule on a sheet that has only photos and ARFAP grades."""
    directory = tmp_path_factory.mktemp("arfap")
    columns = ("image", "animal_id", "ears", "nostrils")
    rows = [{column: row[column] for column in columns} for row in read_dataset_rows(small_dataset)]
    sheet_path = write_csv_rows(directory / "grades.csv", rows)
    data = EquineDataModule(sheet_path, scale="arfap", model=FORMAT_1_DIRECTORY, copies=2)
    return fit_module(PainModule(**TINY_OPTIONS), data, directory)


def test_fit_logs_losses_and_metric(training):
    metric_name = METRIC_NAMES[training.module.name]
    assert {"train_loss", "val_loss", f"val_{metric_name}"} <= training.logged_names


def test_metrics_add_no_state_dict_keys(training):
    untrained_module = type(training.module)(**TINY_OPTIONS, tune=True)
    assert training.module.state_dict().keys() == untrained_module.state_dict().keys()


def test_checkpoint_round_trip(training):
    metrics = training.run_test(training.load_checkpoint())
    assert metrics == training.run_test(training.module)
    assert {"test_loss", f"test_{METRIC_NAMES[training.module.name]}"} <= set(metrics)


def test_predict_covers_test_split(training):
    predictions = training.trainer.predict(training.load_checkpoint(), datamodule=training.data)
    assert len(predictions) == len(training.data.test_dataloader())


def test_every_trainable_parameter_has_gradient(training):
    """DDP fails on a trainable parameter that the loss does not use."""
    module = training.load_checkpoint().eval()
    batch = next(iter(training.data.train_dataloader()))
    module.run_step(batch).loss.backward()
    assert all(weight.grad is not None for weight in module.parameters() if weight.requires_grad)


def test_forward_accepts_both_image_layouts(training):
    module = training.load_checkpoint().eval()
    uint8_images = next(iter(training.data.test_dataloader())).image
    float_images = uint8_images.permute(0, 3, 1, 2) / 255
    torch.testing.assert_close(module(float_images), module(uint8_images))


def test_forward_resizes_images(training):
    module = training.load_checkpoint().eval()
    outputs = module(torch.rand(3, 3, 100, 80))
    first_output = outputs[0] if module.name in ("detector", "landmarks") else outputs
    assert len(first_output) == 3


def test_save_model_stores_weights_and_provenance(training, tmp_path):
    module, data = training.load_checkpoint().eval(), training.data
    pipeline = Pipeline.load(save_model(module, data, tmp_path / "run"), "torch-cpu")

    stored_state = pipeline.load_stage(module.stage).backend.network.state_dict()
    for name, weight in module.network.state_dict().items():
        torch.testing.assert_close(stored_state[name], weight, atol=1e-3, rtol=1e-3)
    provenance = pipeline.model_directory.read_provenance(module.stage)
    assert provenance.compute_seen_mask(data.records()).all()
    assert not provenance.compute_seen_mask(data.records(Split.TEST)).any()


def test_module_adopts_scale_of_data(arfap_training):
    module = arfap_training.load_checkpoint().eval()
    assert module(torch.rand(2, 3, 64, 64)).shape == (2, 5)


def test_scale_mismatch_raises(arfap_training, small_dataset):
    module, utrecht_data = arfap_training.load_checkpoint(), EquineDataModule(small_dataset)
    with pytest.raises(EquinetError, match="module has scale arfap, and the data utrecht"):
        arfap_training.trainer.test(module, datamodule=utrecht_data)


def test_stage_mismatch_raises(arfap_training):
    with pytest.raises(EquinetError, match="needs data with stage='pose'"):
        arfap_training.run_test(PoseModule(**TINY_OPTIONS))


def test_module_adopts_scheme_of_data(tmp_path):
    write_synthetic_dataset(tmp_path, horse_count=10, donkey_count=0, scheme_name="utrecht")
    module = LandmarkModule(**TINY_OPTIONS)
    fit_module(module, EquineDataModule(tmp_path, stage="landmarks"), tmp_path, max_epochs=1)
    points = module(torch.rand(2, 3, 64, 64))[0]
    assert points.shape == (2, 3 * 54, 2)


def test_learning_rate_warms_up_and_decays(small_dataset, tmp_path):
    module = PoseModule(**TINY_OPTIONS, lr=0.01)
    learning_rates = []

    def record_learning_rate(*_):
        learning_rates.append(module.optimizers().param_groups[0]["lr"])

    module.on_train_batch_start = record_learning_rate
    data = EquineDataModule(small_dataset, stage="pose")
    fit_module(module, data, tmp_path, max_steps=40, max_epochs=None)
    assert learning_rates[:3] == pytest.approx([0, 0.005, 0.01], abs=1e-4)
    assert learning_rates[20] == pytest.approx(0.005)
    assert learning_rates[39] < 1e-4


def test_loaders_have_disjoint_animals(small_dataset):
    data = EquineDataModule(small_dataset, stage="pose")
    data.setup("fit")
    loaders = data.train_dataloader(), data.val_dataloader(), data.test_dataloader()
    animals_by_split = [{r.animal_id for r in loader.dataset.records} for loader in loaders]
    assert all(animals_by_split)
    assert sum(map(len, animals_by_split)) == len(set.union(*animals_by_split)) == 28


def test_items_transfer_across_scales_and_folds():
    torch.manual_seed(0)
    source = PainModule(**TINY_OPTIONS).eval()
    target = PainModule(**TINY_OPTIONS, scale="hgs", folds=5).eval()
    for weight in source.network.head.parameters():
        weight.data += torch.randn_like(weight)
    target.transfer_weights(source.network, source.scheme, source.scale)

    images = torch.rand(3, 3, 64, 64)
    source_scores = dict(zip(source.scale.item_names, source(images).T, strict=True))
    target_scores = dict(zip(target.scale.item_names, target(images).T, strict=True))
    for item in ("ears", "orbital", "mouth", "nostrils"):
        torch.testing.assert_close(target_scores[item], source_scores[item])
    assert target_scores["eye_tension"].std() == 0  # A new item starts with zero weights.


def test_tuned_scorer_learns_in_mixed_precision(small_dataset, tmp_path):
    trainer = create_trainer(tmp_path, max_epochs=6, precision="bf16-mixed")
    torch.manual_seed(0)
    data, module = EquineDataModule(small_dataset), PainModule(**TINY_OPTIONS, tune=True)
    (initial_metrics,) = trainer.validate(module, datamodule=data, verbose=False)
    trainer.fit(module, datamodule=data)
    assert trainer.callback_metrics["val_loss"] < 0.9 * initial_metrics["val_loss"]


@pytest.mark.parametrize("batch_limit", [None, 19])
def test_train_loss_is_mean_of_all_steps(small_dataset, tmp_path, batch_limit):
    module = LandmarkModule(**TINY_OPTIONS)
    losses = []
    module.on_train_batch_end = lambda outputs, *_: losses.append(float(outputs["loss"]))
    data = EquineDataModule(small_dataset, stage="landmarks", batch_size=2, min_examples=60)
    trainer = create_trainer(tmp_path, max_epochs=1, limit_train_batches=batch_limit)
    trainer.fit(module, data)
    assert len(losses) > 18  # More than one logging interval.
    assert trainer.callback_metrics["train_loss"] == pytest.approx(sum(losses) / len(losses))


def test_single_process_trainer_ignores_process_group(small_dataset, tmp_path, monkeypatch):
    """Rank zero trains a frozen backbone alone, so waiting for the other ranks would deadlock."""
    monkeypatch.setattr("torchmetrics.metric.jit_distributed_available", lambda: True)
    data = EquineDataModule(small_dataset, stage="pose")
    (metrics,) = create_trainer(tmp_path).validate(PoseModule(**TINY_OPTIONS), data, verbose=False)
    assert "val_f1" in metrics


@pytest.mark.parametrize("module_type", MODULE_TYPES.values())
def test_load_from_checkpoint_downloads_nothing(module_type, tmp_path, monkeypatch):
    downloads = []
    monkeypatch.setattr(
        "timm.models._builder.load_pretrained", lambda *args, **_: downloads.append(args)
    )
    module = module_type(**TINY_OPTIONS | {"pretrained": True})
    trainer = create_trainer(tmp_path)
    trainer.strategy.connect(module)
    trainer.save_checkpoint(tmp_path / "module.ckpt")
    assert len(downloads) == 1

    loaded_module = module_type.load_from_checkpoint(tmp_path / "module.ckpt")
    assert len(downloads) == 1
    torch.testing.assert_close(loaded_module.state_dict(), module.state_dict())


def test_tuned_backbone_rejects_folds():
    with pytest.raises(EquinetError, match="folds=5 needs a frozen backbone"):
        PainModule(**TINY_OPTIONS, tune=True, folds=5)


def test_unfrozen_backbone_rejects_folds(small_dataset, tmp_path):
    module = PainModule(**TINY_OPTIONS, folds=5).requires_grad_(True)
    with pytest.raises(EquinetError, match="folds=5 needs a frozen backbone"):
        create_trainer(tmp_path).fit(module, EquineDataModule(small_dataset))


@pytest.mark.parametrize(
    ("module_options", "data_options"),
    [({"tune": True}, {"folds": 5}), ({"folds": 5}, {"folds": 1, "copies": 1})],
)
def test_data_folds_must_match_module(small_dataset, tmp_path, module_options, data_options):
    module = PainModule(**TINY_OPTIONS, **module_options)
    trainer = create_trainer(tmp_path)
    with pytest.raises(EquinetError, match=f"its data has folds={data_options['folds']}"):
        trainer.fit(module, EquineDataModule(small_dataset, **data_options))
    assert trainer.global_step == 0


def test_loader_folds_must_match_module(small_dataset, tmp_path):
    data = EquineDataModule(small_dataset, folds=5, size=64)
    data.setup()
    with pytest.raises(EquinetError, match="its data has folds=5"):
        create_trainer(tmp_path).fit(PainModule(**TINY_OPTIONS, tune=True), data.train_dataloader())


@pytest.mark.parametrize(
    ("backbone_name", "size", "channel_count"),
    [("swin_tiny_patch4_window7_224", 224, 768), ("mambaout_femto", 128, 288)],
)
def test_channels_last_backbone_is_pooled_spatially(backbone_name, size, channel_count):
    encoder = PoseModule(backbone_name, pretrained=False, size=size, grids=[1]).eval().get_encoder()
    pixels = torch.randint(255, (2, size, size, 3))
    feature_map = encoder.backbone.trunk(encoder.backbone.normalise(pixels))[-1]
    assert feature_map.shape == (2, size // 32, size // 32, channel_count)
    torch.testing.assert_close(encoder(pixels), feature_map.mean(dim=(1, 2)))


def test_size_is_rounded_up_to_whole_patches():
    module = PoseModule("vit_small_patch14_dinov2.lvd142m", pretrained=False, size=192).eval()
    assert module.size == 196
    images = torch.zeros(2, 3, 192, 192)
    images[1, :, -5:, -5:] = 1  # The images differ only in their last pixels.
    features = module.network.encoder(module.preprocess_images(images))
    assert not torch.equal(features[0], features[1])


def test_unsupported_size_raises():
    with pytest.raises(EquinetError, match=r"at size[ =]32"):
        PoseModule("inception_v3", pretrained=False, size=32)


def test_cpu_prediction_imports_no_torch_and_disables_telemetry():
    program = (
        "import os, sys; from equinet import Pipeline; "
        f"Pipeline.load(device='cpu').predict({str(FORMAT_1_DIRECTORY / 'photos')!r}); "
        "print(sorted({'torch', 'pandas', 'sklearn'} & set(sys.modules)), "
        "os.environ['ORT_DISABLE_TELEMETRY'])"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[] 1\n"


@pytest.mark.skipif(sys.platform != "linux", reason="other systems need a main guard")
def test_workers_do_not_rerun_script(small_dataset, tmp_path):
    script_path = tmp_path / "script.py"
    script_path.write_text(
        "from equinet import EquineDataModule\n"
        f"path = {str(small_dataset)!r}\n"
        "data = EquineDataModule(path, stage='detector', workers=1, batch_size=3)\n"
        "data.setup()\n"
        "print(len(next(iter(data.train_dataloader())).image))\n"
    )
    assert subprocess.check_output([sys.executable, script_path], text=True) == "3\n"
