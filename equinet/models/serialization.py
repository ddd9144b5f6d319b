"""Saves and loads a network as three files with one stem.

`NAME.json` has the architecture and `NAME.safetensors` the weights. `NAME.onnx` is a graph that
refers to the safetensors file as external data, so that the weights are stored once.
"""

import json
import warnings
from functools import cache
from pathlib import Path

import onnx
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from safetensors.torch import load_file, save

from equinet.errors import EquinetError
from equinet.io.files import write_text
from equinet.models.descriptor import DescriptorNet
from equinet.models.detector.network import DetectorNet
from equinet.models.landmarks.network import LandmarkNet
from equinet.models.network import Network
from equinet.models.pain.network import PainNet
from equinet.models.pose.network import ClassifierNet
from equinet.models.target.network import FeatureNet

_NETWORK_CLASSES = {
    cls.kind: cls
    for cls in (DetectorNet, ClassifierNet, LandmarkNet, PainNet, DescriptorNet, FeatureNet)
}
_HEADER_LENGTH_BYTES = 8  # a safetensors file begins with the length of its JSON header


def save_network(network: Network, stem: Path) -> None:
    """Write the network's three files. `stem` is their path without a suffix."""
    # Vectors stay in float32: they are small, and a variance can exceed the range of float16.
    weights = {
        name: (tensor.half() if tensor.ndim > 1 else tensor).cpu().contiguous()
        for name, tensor in network.state_dict().items()
    }
    weights_path = stem.with_suffix(".safetensors")
    write_text(stem.with_suffix(".json"), _serialize_architecture(network))
    weights_path.write_bytes(save(weights))
    onnx_model = export_onnx_graph(network)
    _link_external_weights(onnx_model.graph, weights_path)
    stem.with_suffix(".onnx").write_bytes(onnx_model.SerializeToString())


def load_network(stem: Path) -> Network:
    """Load a network that `save_network` wrote, in eval mode."""
    network = _build_network(stem.with_suffix(".json").read_text())
    network.load_state_dict(load_file(stem.with_suffix(".safetensors")))
    return network


def export_onnx_graph(network: Network) -> onnx.ModelProto:
    """Return the network's ONNX graph without weights. The export is cached by architecture."""
    try:
        return onnx.load_from_string(_export_architecture(_serialize_architecture(network)))
    except torch.onnx.OnnxExporterError as error:
        backbone = network.arguments["backbone"]
        raise EquinetError(
            f"backbone {backbone!r} cannot be exported to ONNX; use another backbone"
        ) from error


def _serialize_architecture(network: Network) -> str:
    return json.dumps({"kind": network.kind, "arguments": network.arguments}, indent=1) + "\n"


def _build_network(architecture_json: str) -> Network:
    architecture = json.loads(architecture_json)
    network_class = _NETWORK_CLASSES[architecture["kind"]]
    network: Network = network_class(**architecture["arguments"], pretrained=False)
    return network.eval()


@cache
def _export_architecture(architecture_json: str) -> bytes:
    # The random initialization must not advance the generator of the training run.
    with torch.random.fork_rng(devices=[]), warnings.catch_warnings(action="ignore"):
        network = _build_network(architecture_json)
        inputs = network.create_example_inputs()
        # Without optimization the weights keep their names. ONNX Runtime optimizes at load time.
        program = torch.onnx.export(
            network,
            inputs,
            dynamic_shapes=[{0: "batch"}] * len(inputs),
            optimize=False,
            verbose=False,
        )
    assert program is not None
    ClearMetadataAndDocStringPass()(program.model)  # its stack traces contain the user's paths
    onnx_model, state_dict = program.model_proto, network.state_dict()
    for initializer in onnx_model.graph.initializer:
        if initializer.name in state_dict:
            initializer.ClearField("raw_data")
    _replace_cast_like_nodes(onnx_model.graph)
    return bytes(onnx_model.SerializeToString())


def _replace_cast_like_nodes(graph: onnx.GraphProto) -> None:
    """Replace each CastLike node whose target type is known by a Cast node.

    The exporter emits CastLike for each zero bias. ONNX Runtime then treats the bias as a
    variable, fuses no layers, and runs at a third of its speed.
    """
    element_types = {
        value.name: value.type.tensor_type.elem_type for value in (*graph.input, *graph.value_info)
    }
    for node in graph.node:
        if node.op_type == "CastLike" and element_types.get(node.input[1]):
            node.op_type = "Cast"
            target_type = element_types[node.input.pop()]
            node.attribute.append(onnx.helper.make_attribute("to", target_type))


def _link_external_weights(graph: onnx.GraphProto, weights_path: Path) -> None:
    """Make each initializer refer to its byte range in the safetensors file `weights_path`."""
    with weights_path.open("rb") as file:
        header_size = int.from_bytes(file.read(_HEADER_LENGTH_BYTES), "little")
        header = json.loads(file.read(header_size))
    cast_nodes = []
    for initializer in graph.initializer:
        entry = header.get(initializer.name)
        if not entry:
            continue
        start, end = entry["data_offsets"]
        external_data = {
            "location": weights_path.name,
            "offset": _HEADER_LENGTH_BYTES + header_size + start,
            "length": end - start,
        }
        initializer.data_location = onnx.TensorProto.EXTERNAL
        for key, value in external_data.items():
            initializer.external_data.add(key=key, value=str(value))
        if entry["dtype"] == "F16":  # the graph computes in float32
            stored_name = f"{initializer.name}.stored"
            cast_nodes.append(
                onnx.helper.make_node(
                    "Cast", [stored_name], [initializer.name], to=initializer.data_type
                )
            )
            initializer.name, initializer.data_type = stored_name, onnx.TensorProto.FLOAT16
    nodes = [*cast_nodes, *graph.node]
    del graph.node[:]
    graph.node.extend(nodes)
