"""Saving networks, and running the saved files with ONNX Runtime and with torch."""

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

from equinet.models.descriptor import DescriptorNet
from equinet.models.detector.network import DetectorNet
from equinet.models.landmarks.network import LandmarkNet
from equinet.models.pain.network import PainNet
from equinet.models.pose.network import ClassifierNet
from equinet.models.runtime import Runtime
from equinet.models.serialization import save_network

NETWORK_FACTORIES = {
    "detector": lambda: DetectorNet("test_resnet", 64),
    "vgg16_classifier": lambda: ClassifierNet("vgg16", 64, [2, 0, 0], 5),
    "transformer_classifier": lambda: ClassifierNet("test_vit", 64, [2], 5),
    "channels_last_classifier": lambda: ClassifierNet("test_mambaout", 64, [2], 5),
    "landmarks": lambda: LandmarkNet("test_efficientnet", 64, 7, equine=True),
    "pain": lambda: PainNet("test_resnet", 64, [3, 2], 9, 5, 4, 2, readable=True),
    "descriptor": lambda: DescriptorNet("test_resnet", 64),
}


def perturb_weights(network):
    """Add noise so that no weight is zero, and round to float16, in which weights are stored."""
    for weight in network.parameters():
        weight.data = (weight.data + 0.02 * torch.randn_like(weight)).half().float()


def create_random_inputs(network, batch_size):
    return [
        (255 * torch.rand(batch_size, *example.shape[1:])).to(example.dtype)
        for example in network.create_example_inputs()
    ]


@pytest.mark.parametrize("network_name", NETWORK_FACTORIES)
def test_network_round_trip(network_name, tmp_path):
    torch.manual_seed(0)
    network = NETWORK_FACTORIES[network_name]().eval()
    perturb_weights(network)
    inputs = create_random_inputs(network, batch_size=5)
    with torch.no_grad():
        expected_outputs = network(*inputs)

    save_network(network, tmp_path / "network")

    # Stack traces in the graph would reveal the user's paths.
    assert b".py" not in (tmp_path / "network.onnx").read_bytes()
    for device in ("cpu", "torch-cpu"):
        backend = Runtime(device).load_backend(tmp_path / "network")
        outputs = backend(*(tensor.numpy() for tensor in inputs))
        for output, expected_output in zip(outputs, expected_outputs, strict=True):
            np.testing.assert_allclose(output, expected_output, rtol=1e-3, atol=1e-4)


def test_onnx_runtime_fuses_batch_normalization(tmp_path):
    save_network(NETWORK_FACTORIES["detector"](), tmp_path / "network")
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(tmp_path / "optimized.onnx")
    onnxruntime.InferenceSession(tmp_path / "network.onnx", options)
    optimized_model = onnx.load(tmp_path / "optimized.onnx", load_external_data=False)
    assert "BatchNormalization" not in {node.op_type for node in optimized_model.graph.node}
