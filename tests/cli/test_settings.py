"""Flags, config files, their precedence, and the errors and help of the settings."""

from dataclasses import dataclass, field

import pytest
from pytorch_lightning.callbacks import EarlyStopping, LearningRateMonitor

from equinet.cli.settings import find_builtin_configs, parse_config
from equinet.errors import EquinetError
from equinet.pipeline.stages import METHODS
from equinet.stage import PoseClassifier
from equinet.training.config import Config
from equinet.training.settings import collect_setting_specs
from equinet.training.trainer_arguments import instantiate_trainer_arguments
from tests.support import (
    FORMAT_1_DIRECTORY,
    TINY_CONFIG_ARGS,
    read_csv_rows,
    read_dataset_rows,
    run_command,
    write_csv_rows,
)

MOBILENET = "mobilenetv3_large_100.ra_in1k"
MAX_OVERVIEW_LINES = 48


def parse_line(command_line):
    return parse_config(command_line.split())


def write_config(directory, text):
    path = directory / "custom.yaml"
    path.write_text(text)
    return path


def capture_help(topic, capsys):
    with pytest.raises(SystemExit, match="0"):
        parse_line(f"--help {topic}")
    return capsys.readouterr().out


def test_flags_override_later_configs():
    config = parse_line("--pain.network.size=64 --config fast")
    assert (config.pain.network.size, config.pose.method_name) == (64, "shared")


@pytest.mark.parametrize(
    ("command_line", "name", "expected_value"),
    [
        ("--data a --data b", "data", ["a", "b"]),
        ("--data 007 --data=a,b --data [c] --data null", "data", ["007", "a,b", "[c]", "null"]),
        ("--one-photo-per-animal", "one_photo_per_animal", True),
        ("--resume --seed 1", "resume", True),
        ("--pretrained false", "pretrained", False),
        ("--pretrained 0", "pretrained", False),
        ("--species 007", "species", "007"),
        ("--out null", "out", None),
        ("--target=condition=after-surgery", "target", "condition=after-surgery"),
        ("--stages pose,pain", "stages", ["pose", "pain"]),
        ("--stages [pose,pain]", "stages", ["pose", "pain"]),
    ],
)
def test_flag_syntax(command_line, name, expected_value):
    assert getattr(parse_line(command_line), name) == expected_value


def test_data_flag_replaces_config_data(tmp_path):
    path = write_config(tmp_path, "data: [a, b]")
    assert parse_line(f"--config {path} --data c").data == ["c"]


def test_builtin_configs_load_and_vgg16_is_default():
    configs = {name: parse_line(f"--config {name}") for name in find_builtin_configs()}
    assert [name for name, config in configs.items() if config == Config()] == ["vgg16"]


def test_init_architecture_fills_unset_values(tmp_path):
    path = write_config(tmp_path, "pain: {network: {epochs: 5}}")
    config = parse_line(f"--init starter --config {path} --landmarks.network.size 96")
    network = config.pain.network
    assert (network.backbone, network.size, network.epochs) == (MOBILENET, 112, 5)
    assert (config.pose.method_name, config.landmarks.network.size) == ("shared", 96)


def test_config_overrides_init_architecture():
    config = parse_line("--init starter --config vgg16")
    assert (config.pose.method_name, config.pain.network.backbone) == ("deep", "vgg16.tv_in1k")


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        ("--pain.colour red", "there is no setting pain.colour"),
        ("--pain.network.epoch 3", r"did you mean pain.network.epochs\?"),
        ("--pain.network.epochs 0", "epochs is '0', but it should be greater than or equal to 1"),
        ("--pain.network.lr nan", "pain.network.lr is 'nan'"),
        ("--split.folds -1", "folds is '-1', but it should be greater than or equal to 0"),
        ("--stages [ears]", "stages is 'ears', but it should be one of 'detector', 'pose'"),
        ("--resume maybe", "resume is 'maybe', but its type should be bool"),
        ("--pain.svr.kernels []", "at least 1 item"),
        ("--trainer.max_epoks 2", "max_epoks"),
        ("stray", "stray"),
    ],
)
def test_invalid_flag_is_rejected(command_line, message):
    with pytest.raises(EquinetError, match=message):
        parse_line(command_line)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("pain: {network: {epoch: 3}}", r"there is no setting .*did you mean pain.network.epochs"),
        ("split: {test: 2}", "split.test is '2', but it should be less than or equal to 0.9"),
        ("seed: null", "seed is 'None', but it should be a valid integer"),
        ("description: null", "description is null"),
        ("trainer: 3", "trainer is 3"),
        ("[seed]", "a config must be a YAML mapping"),
        ("pain: {method: arfap, top_weight: 3}", "pain.top_weight would have no effect"),
    ],
)
def test_invalid_config_is_rejected(text, message, tmp_path):
    with pytest.raises(EquinetError, match=rf"custom\.yaml: {message}"):
        parse_line(f"--config {write_config(tmp_path, text)}")


@pytest.mark.parametrize(
    ("command_line", "unused_name"),
    [
        ("--pain.network.backbone_lr 0.1", "pain.network.backbone_lr"),
        ("--pain.network.tune --pain.network.copies 2", "pain.network.copies"),
        ("--pain.svr.fusion min", "pain.svr.fusion"),
        ("--config hummel2020 --pain.network.lr 0.1", "pain.network.lr"),
        ("--config fast --pose.network.epochs 3", "pose.network.epochs"),
        ("--stages [pain] --landmarks.donkify 0", "landmarks.donkify"),
        ("--wandb.entity lab", "wandb.entity"),
        ("--init_lr_factor 1", "init_lr_factor"),
        ("--trainer.max_epochs 2 --pain.network.epochs 3", "pain.network.epochs"),
    ],
)
def test_unused_flag_is_rejected(command_line, unused_name):
    with pytest.raises(EquinetError, match=f"{unused_name} would have no effect"):
        parse_line(command_line)


def test_flag_may_disable_config_settings():
    assert parse_line("--config gpu --stages [pain]").stages == ["pain"]


def test_flag_of_unlabelled_stage_is_rejected(small_dataset, tmp_path, capsys):
    rows = [
        {column: row[column] for column in ("image", "animal_id", "ears")}
        for row in read_dataset_rows(small_dataset)
    ]
    paths = ["--data", write_csv_rows(tmp_path / "a.csv", rows), "--out", tmp_path / "run"]
    run_command("train --landmarks.network.epochs 3", paths, expected_status=2)
    assert "landmarks.network.epochs would have no effect" in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


def test_methods_merge_fields_of_one_group(monkeypatch):
    """A custom method may give `network` a field that the built-in method lacks."""

    @dataclass(frozen=True)
    class CustomNetworkSettings:
        size: int = 64
        dropout: float = 0.1

    @dataclass(kw_only=True)
    class CustomPoseClassifier(PoseClassifier):
        kind = "custom"
        network: CustomNetworkSettings = field(default_factory=CustomNetworkSettings)

        def predict(self, head_crops):
            raise NotImplementedError

    monkeypatch.setitem(METHODS, "custom", "equinet.stage:CustomPoseClassifier")
    monkeypatch.setattr("equinet.stage.CustomPoseClassifier", CustomPoseClassifier, raising=False)
    config = parse_line("--pose.method custom --pose.network.dropout 0.5")
    assert config.pose.network == CustomNetworkSettings(size=64, dropout=0.5)


def test_setting_count_is_limited():
    assert len(collect_setting_specs()) <= 73


def test_every_setting_has_help():
    assert [name for name, spec in collect_setting_specs().items() if not spec.help] == []


def test_help_overview_is_short(capsys):
    text = capture_help("", capsys)
    assert len(text.splitlines()) <= MAX_OVERVIEW_LINES
    assert "--pain.svr.kernels" not in text


def test_help_all_lists_stage_settings(capsys):
    text = capture_help("all", capsys)
    assert len(text.splitlines()) > MAX_OVERVIEW_LINES
    assert "--pain.svr.kernels" in text


def test_help_of_one_stage(capsys):
    text = capture_help("pain", capsys)
    assert "--pain.svr.kernels" in text
    assert "--pose.method" not in text


def test_each_trainer_gets_new_callbacks():
    config = parse_line(
        "--trainer.callbacks+=EarlyStopping --trainer.callbacks.monitor=val_loss "
        "--trainer.callbacks.patience 2 --trainer.max_time 00:01:00:00"
    )
    arguments = instantiate_trainer_arguments(config.trainer)
    (callback,) = arguments["callbacks"]
    assert (type(callback), callback.patience) == (EarlyStopping, 2)
    assert arguments["max_time"] == "00:01:00:00"
    assert instantiate_trainer_arguments(config.trainer)["callbacks"][0] is not callback


def test_trainer_flag_appends_to_config_callbacks(tmp_path):
    path = write_config(tmp_path, "trainer: {callbacks: [{class_path: LearningRateMonitor}]}")
    config = parse_line(
        f"--config {path} --trainer.callbacks+=EarlyStopping --trainer.callbacks.monitor val_loss"
    )
    callbacks = instantiate_trainer_arguments(config.trainer)["callbacks"]
    assert [type(callback) for callback in callbacks] == [LearningRateMonitor, EarlyStopping]


@pytest.fixture(scope="module")
def run_with_trainer_flags(small_dataset, tmp_path_factory):
    run_directory = tmp_path_factory.mktemp("run")
    run_command(
        "train --stages [pose] --trainer.max_epochs 3 --trainer.limit_train_batches 1",
        "--trainer.callbacks+=LearningRateMonitor --trainer.log_every_n_steps 1",
        ["--init", FORMAT_1_DIRECTORY, "--data", small_dataset, "--out", run_directory],
        TINY_CONFIG_ARGS,
    )
    return run_directory


def test_trainer_flags_are_applied(run_with_trainer_flags):
    rows = read_csv_rows(next(run_with_trainer_flags.glob("logs/pose/*/metrics.csv")))
    assert [row["step"] for row in rows if row["train_loss"]] == ["0", "1", "2"]
    assert any(column.startswith("lr-") for column in rows[0])


def test_stored_settings_load_as_config(run_with_trainer_flags):
    config = parse_line(f"--config {run_with_trainer_flags}/config.yaml")
    assert (config.pose.network.backbone, config.trainer["max_epochs"]) == ("test_resnet", 3)
