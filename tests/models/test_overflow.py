"""An optimizer step that overflows changes nothing, on each device and in each precision."""

from copy import deepcopy

import pytest
import torch
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.plugins import MixedPrecision
from torch.utils.data import DataLoader

from equinet import PoseModule
from equinet.data.datasets.heads import ClassificationExample
from equinet.errors import EquinetError
from equinet.models.overflow import OverflowGuard, create_fused_adamw

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::UserWarning")
GPU_MARKS = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="torch finds no CUDA GPU"),
]
RUNTIMES = [
    ("cpu", "32-true"),
    ("cpu", "bf16-mixed"),
    *(pytest.param("cuda", p, marks=GPU_MARKS) for p in ("32-true", "bf16-mixed", "16-mixed")),
]
BATCH_SIZE = 4
STEP_COUNT = 4
OVERFLOW_STEP = 2


class StateRecorder(Callback):
    """Record the state of the module and of the optimizer after each optimizer step."""

    def __init__(self):
        self.states = {}

    def on_train_batch_end(self, trainer, module, *_):
        state = {
            "module": module.state_dict(),
            "optimizer": trainer.optimizers[0].state_dict()["state"],
        }
        self.states.setdefault(trainer.global_step - 1, deepcopy(state))


def create_module(module_type=PoseModule):
    torch.manual_seed(0)
    return module_type("test_resnet", pretrained=False, size=32, tune=True)


def inject_overflow(module, source, batch_indices):
    """Make the activations, gradients or running statistics of these batches non-finite."""
    layer = module.network.encoder.backbone.trunk.layer4[0].bn1

    def corrupt_output(layer, inputs, output):
        if module.trainer.fit_loop.batch_idx not in batch_indices:
            return output
        if source == "gradients":
            output.register_hook(lambda gradient: gradient * torch.inf)
        elif source == "statistics":
            layer.running_var.data.fill_(torch.inf)
        return output * torch.inf if source == "activations" else output

    layer.register_forward_hook(corrupt_output)


def fit_module(module, device="cpu", precision="32-true", accumulation=1, **options):
    """Train for STEP_COUNT optimizer steps. Return the Trainer and the state after each step."""
    example_count = BATCH_SIZE * STEP_COUNT * accumulation
    images = torch.randint(255, (example_count, 32, 32, 3), dtype=torch.uint8)
    labels = torch.arange(example_count) % 5
    examples = list(map(ClassificationExample, images, labels, strict=True))
    recorder = StateRecorder()
    if precision == "16-mixed" and "plugins" not in options:
        # The default initial scale would overflow in the first steps.
        options["plugins"] = MixedPrecision(precision, device, torch.GradScaler(device, 8.0))
    trainer = Trainer(
        accelerator=device,
        precision=None if "plugins" in options else precision,
        accumulate_grad_batches=accumulation,
        gradient_clip_val=5.0,
        max_epochs=1,
        callbacks=[recorder],
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        **{"devices": 1} | options,
    )
    trainer.fit(module, DataLoader(examples, batch_size=BATCH_SIZE))
    return trainer, recorder.states


def assert_only_overflow_step_is_skipped(states):
    before, skipped, after = (states[OVERFLOW_STEP + offset] for offset in (-1, 0, 1))
    torch.testing.assert_close(skipped, before, rtol=0, atol=0)
    assert all(tensor.isfinite().all() for tensor in after["module"].values())
    for name in ("conv1.weight", "bn1.running_mean"):
        key = f"network.encoder.backbone.trunk.layer4.0.{name}"
        assert not torch.equal(after["module"][key], skipped["module"][key])


@pytest.mark.parametrize("accumulation", [1, 3])
@pytest.mark.parametrize("source", ["activations", "gradients", "statistics"])
@pytest.mark.parametrize(("device", "precision"), RUNTIMES)
def test_overflowing_step_is_skipped(device, precision, source, accumulation):
    module = create_module()
    inject_overflow(module, source, [OVERFLOW_STEP * accumulation])
    trainer, states = fit_module(module, device, precision, accumulation)
    assert_only_overflow_step_is_skipped(states)
    is_loss_scaling = (precision, source) == ("16-mixed", "gradients")
    expected_fraction = 0 if is_loss_scaling else 1 / STEP_COUNT
    assert trainer.callback_metrics["train_skipped"] == pytest.approx(expected_fraction)
    assert trainer.callback_metrics["train_loss"].isfinite()


class RankOneOverflowModule(PoseModule):
    """Overflows on rank one, and checks on each rank that the step was skipped."""

    def on_fit_start(self):
        if self.global_rank == 1:
            inject_overflow(self, "statistics", [OVERFLOW_STEP])

    def on_train_end(self):
        (recorder,) = (c for c in self.trainer.callbacks if isinstance(c, StateRecorder))
        assert_only_overflow_step_is_skipped(recorder.states)


def test_all_ranks_skip_if_one_overflows():
    options = {"devices": 2, "strategy": "ddp_spawn", "use_distributed_sampler": False}
    trainer, _ = fit_module(create_module(RankOneOverflowModule), **options)
    assert trainer.callback_metrics["train_skipped"] == pytest.approx(1 / STEP_COUNT)


def test_custom_optimizer_skips_step():
    class SgdModule(PoseModule):
        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.01, momentum=0.9, weight_decay=0.1)

    module = create_module(SgdModule)
    inject_overflow(module, "activations", [OVERFLOW_STEP])
    _, states = fit_module(module)
    assert_only_overflow_step_is_skipped(states)


@pytest.mark.parametrize("source", ["activations", "gradients"])
def test_persistent_overflow_raises(source):
    module = create_module()
    inject_overflow(module, source, range(1, STEP_COUNT))
    with pytest.raises(EquinetError, match="in most of epoch 1"):
        fit_module(module)


def test_loss_scale_calibration_is_not_counted():
    scaler = torch.GradScaler("cpu", 2.0**100)
    trainer, _ = fit_module(create_module(), plugins=MixedPrecision("16-mixed", "cpu", scaler))
    assert scaler.get_scale() == 2.0 ** (100 - STEP_COUNT)
    assert trainer.callback_metrics["train_skipped"] == 0


@pytest.mark.parametrize("device", [pytest.param("cuda", marks=GPU_MARKS)])
def test_guard_does_not_synchronize(device):
    network = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.BatchNorm1d(3)).to(device)
    guard, inputs = OverflowGuard(network), torch.full((4, 3), torch.inf, device=device)
    optimizer = create_fused_adamw([{"params": network.parameters()}])
    torch.cuda.set_sync_debug_mode("error")
    try:
        guard.start_batch()
        guard.check_loss(network(inputs).sum()).backward()
        is_skipped = guard.check_step(optimizer)
        optimizer.step()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert is_skipped
