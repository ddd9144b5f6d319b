"""Inference on NumPy arrays: with ONNX Runtime on a CPU, and otherwise with torch.

torch is imported only where it is used, because the import takes seconds.
"""

import shutil
import threading
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from equinet.errors import EquinetError
from equinet.geometry.arrays import FloatArray
from equinet.io.cores import get_thread_count

if TYPE_CHECKING:
    import torch

    from equinet.models.network import Network

FULL_PRECISION = "32-true"


@dataclass(frozen=True)
class Runtime:
    """The device and precision of inference.

    Attributes:
        device: "auto", "cpu" (ONNX Runtime), "cuda", "cuda:N", "mps" or "torch-cpu".
        precision: "32-true", "16-mixed" or "bf16-mixed", as in Lightning. On a CPU, "16-mixed"
            becomes "32-true".
        cache_descriptors: whether the baselines' CNN descriptors are cached on disk.
    """

    device: str = "auto"
    precision: str = FULL_PRECISION
    cache_descriptors: bool = False

    def __post_init__(self) -> None:
        # Most CPUs emulate float16, which is many times slower than float32.
        if self.precision == "16-mixed" and self.device_type == "cpu":
            object.__setattr__(self, "precision", FULL_PRECISION)

    @property
    def device_type(self) -> str:
        """The type of `torch_device`, determined without creating a CUDA context.

        Until a rank has selected its own GPU, a context would be created on GPU 0.
        """
        import torch

        gpu_names = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
        if self.device in ("auto", "cuda", *gpu_names) and torch.cuda.is_available():
            return "cuda"
        return self.torch_device.type

    @cached_property
    def torch_device(self) -> torch.device:
        """The device, which this initializes. "auto" and "cuda" select the current CUDA device."""
        import torch

        # torch's default thread count ignores the cgroup CPU quota.
        torch.set_num_threads(get_thread_count(torch.get_num_threads()))
        default_name = "cuda" if torch.cuda.is_available() else "cpu"
        name = default_name if self.device == "auto" else self.device.removeprefix("torch-")
        try:
            return torch.zeros(1, device=name).device
        except (RuntimeError, AssertionError) as error:
            raise EquinetError(f"cannot use device {self.device!r}; try auto or cpu") from error

    def select_fastest_precision(self) -> Runtime:
        """Return a copy with bfloat16 if the CPU supports it natively: a VGG runs twice as fast."""
        import torch

        has_bfloat16 = self.device_type == "cpu" and torch.cpu._is_avx512_bf16_supported()
        return replace(self, precision="bf16-mixed") if has_bfloat16 else self

    def load_backend(self, stem: Path) -> InferenceBackend:
        """Load the stored network whose files have the path `stem`, without a suffix."""
        # `device_type` imports torch, so it is read only if an NVIDIA driver is installed.
        on_cpu = self.device == "cpu" or (
            self.device == "auto" and (not shutil.which("nvidia-smi") or self.device_type == "cpu")
        )
        if on_cpu and self.precision == FULL_PRECISION:
            return OnnxBackend(stem)
        return TorchBackend(stem, self)

    def create_backend(self, network: Network) -> InferenceBackend:
        """Wrap a network that is in memory."""
        return TorchBackend(network, self)


class InferenceBackend(ABC):
    """Runs a network on NumPy arrays.

    Args:
        source: the stem of a stored network, or a network in memory.
    """

    size: int
    """The side length of the input images, in pixels."""
    batch_size: int

    def __init__(self, source: Path | Network) -> None:
        self._source = source

    @abstractmethod
    def run_batch(self, inputs: list[NDArray[Any]]) -> list[FloatArray]:
        """Return the network's outputs for at most `batch_size` samples."""

    def __call__(self, *inputs: NDArray[Any]) -> list[FloatArray]:
        """Return the network's outputs for any number of samples, which lie along axis 0."""
        starts = range(0, len(inputs[0]), self.batch_size)
        batch_outputs = [
            self.run_batch([array[start : start + self.batch_size] for array in inputs])
            for start in starts
        ]
        return [np.concatenate(arrays) for arrays in zip(*batch_outputs, strict=True)]

    @cached_property
    def network(self) -> Network:
        """The torch module, which is loaded on first access."""
        from equinet.models.serialization import load_network

        return load_network(self._source) if isinstance(self._source, Path) else self._source

    def save(self, stem: Path) -> None:
        """Write the network's files. A stored network is copied byte for byte."""
        if isinstance(self._source, Path):
            for suffix in (".json", ".safetensors", ".onnx"):
                shutil.copyfile(self._source.with_suffix(suffix), stem.with_suffix(suffix))
        else:
            from equinet.models.serialization import save_network

            save_network(self._source, stem)


class OnnxBackend(InferenceBackend):
    """Runs a stored network on the CPU with ONNX Runtime, without importing torch."""

    batch_size = 4  # larger batches exceed the CPU cache

    def __init__(self, stem: Path) -> None:
        super().__init__(stem)
        import onnxruntime

        onnxruntime.disable_telemetry_events()  # on Windows, which ignores ORT_DISABLE_TELEMETRY
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = get_thread_count()
        options.log_severity_level = 4
        # Idle threads busy-wait between layers. A longer wait takes CPU time from other sessions.
        options.add_session_config_entry("session.intra_op.spin_duration_us", "15")
        # ONNX Runtime refuses a weights file that resolves to another directory than the graph, as
        # the symbolic links of git-annex and of the Hugging Face cache do.
        weights_path = stem.with_suffix(".safetensors")
        weights = weights_path.read_bytes()
        options.add_external_initializers_from_files_in_memory(
            [weights_path.name], [weights], [len(weights)]
        )
        self._session = onnxruntime.InferenceSession(
            stem.with_suffix(".onnx"), options, ["CPUExecutionProvider"]
        )
        self._input_names = [entry.name for entry in self._session.get_inputs()]
        self.size = self._session.get_inputs()[0].shape[1]

    def run_batch(self, inputs: list[NDArray[Any]]) -> list[FloatArray]:
        return list(self._session.run(None, dict(zip(self._input_names, inputs, strict=True))))


class TorchBackend(InferenceBackend):
    """Runs a network with torch, on the device and in the precision of `runtime`."""

    def __init__(self, source: Path | Network, runtime: Runtime) -> None:
        import torch

        super().__init__(source)
        self._device = runtime.torch_device
        self._autocast_dtype = {"16-mixed": torch.float16, "bf16-mixed": torch.bfloat16}.get(
            runtime.precision
        )
        self._device_lock = threading.Lock()
        # With channels-last tensors, cuDNN spends seconds on planning for each new batch size.
        on_cpu = self._device.type == "cpu"
        self._memory_format = torch.channels_last if on_cpu else torch.contiguous_format
        self.network.to(memory_format=self._memory_format)
        self.size, self.batch_size = self.network.size, 16 if on_cpu else 64

    def run_batch(self, inputs: list[NDArray[Any]]) -> list[FloatArray]:
        import torch

        network = self.network
        # A Trainer leaves the network on the CPU. `to` costs as much as a forward pass on a GPU.
        with self._device_lock:
            if network.training or next(network.parameters()).device != self._device:
                network.to(self._device).eval()
        autocast = torch.autocast(
            self._device.type, self._autocast_dtype, enabled=self._autocast_dtype is not None
        )
        with torch.inference_mode(), autocast:
            pixels, *other_inputs = (torch.from_numpy(array).to(self._device) for array in inputs)
            # The network takes NHWC and permutes it to NCHW, which then has `_memory_format`.
            images = pixels.permute(0, 3, 1, 2).contiguous(memory_format=self._memory_format)
            outputs = network(images.permute(0, 2, 3, 1), *other_inputs)
        return [output.float().cpu().numpy() for output in outputs]
