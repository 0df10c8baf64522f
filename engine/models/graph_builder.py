"""Construction of ONNX graphs from Python expressions over a checkpoint's tensors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import helper, numpy_helper

from ..core.arrays import Floats

CONTRIB_DOMAIN = "com.microsoft"  # The domain of ONNX Runtime's contrib operators.
OPSET_VERSIONS = {"": 20, CONTRIB_DOMAIN: 1}
IR_VERSION = 9
# Without VNNI, x86 adds pairs of products in 16 bits. 7-bit weights cannot overflow that, so every
# processor computes the same sums.
MAX_QUANTIZED_WEIGHT = 63


@dataclass(frozen=True)
class Value:
    """A tensor in a graph. Each operation adds nodes to `graph` and returns the output tensor."""

    graph: "Graph"
    name: str

    def apply_op(self, op_type: str, *operands: Any, **attributes: Any) -> "Value":
        return self.graph.add_node(op_type, self, *operands, **attributes)

    def __add__(self, operand: Any) -> "Value":
        return self.apply_op("Add", operand)

    def __mul__(self, operand: Any) -> "Value":
        return self.apply_op("Mul", operand)

    def __matmul__(self, operand: Any) -> "Value":
        return self.apply_op("MatMul", operand)

    def reshape(self, *shape: "int | Value") -> "Value":
        """Reshape to `shape`, in which 0 copies a length, -1 infers one, and a `Value` holds one."""
        if all(isinstance(length, int) for length in shape):
            return self.apply_op("Reshape", shape)
        lengths = [length if isinstance(length, Value) else [length] for length in shape]
        return self.apply_op("Reshape", self.graph.add_node("Concat", *lengths, axis=0))

    def transpose(self, *axes: int) -> "Value":
        return self.apply_op("Transpose", perm=axes)

    def gather_rows(self, indices: Any) -> "Value":
        return self.apply_op("Gather", indices, axis=0)

    def apply_gelu(self) -> "Value":
        return self.apply_op("Gelu")

    def apply_relu(self) -> "Value":
        return self.apply_op("Relu")


class Graph:
    """An ONNX graph under construction. A layer's `name` is the prefix of its entries in `tensors`.

    If `is_quantized` is set, matrix products use 8-bit weights and activations, unless a call passes
    `full_precision`.
    """

    def __init__(self, tensors: Mapping[str, Floats], is_quantized: bool) -> None:
        self.tensors = tensors
        self._is_quantized = is_quantized
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._inputs: list[Any] = []

    def add_input(self, name: str, *shape: int | str, dtype: type = np.float32) -> Value:
        """Declare an input. A string in `shape` names a dynamic axis."""
        element_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._inputs.append(helper.make_tensor_value_info(name, element_type, shape))
        return Value(self, name)

    def add_node(self, op_type: str, *operands: Any, domain: str = "", **attributes: Any) -> Value:
        name = f"{op_type}{len(self._nodes)}"
        input_names = [self._register_operand(operand) for operand in operands]
        self._nodes.append(helper.make_node(op_type, input_names, [name], name, domain=domain, **attributes))
        return Value(self, name)

    def _register_operand(self, operand: Any) -> str:
        """Return the tensor name of `operand`. None is an omitted input; an array becomes a constant."""
        if operand is None or isinstance(operand, Value):
            return operand.name if operand else ""
        array = np.asarray(operand)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        self._constants.append(numpy_helper.from_array(array, f"constant{len(self._constants)}"))
        return self._constants[-1].name

    def get_linear_parameters(self, name: str) -> tuple[Floats, Floats]:
        """Return the (inputs, outputs) weight and the bias of a linear layer or 1x1 convolution."""
        weight = self.tensors[f"{name}.weight"]
        return weight.reshape(len(weight), -1).T, self.tensors[f"{name}.bias"]

    def apply_affine(self, x: Value, weight: Floats, bias: Floats, *, full_precision: bool = False) -> Value:
        if full_precision or not self._is_quantized:
            return x @ weight + bias
        scale = np.maximum(np.abs(weight).max(axis=0), 1e-12) / MAX_QUANTIZED_WEIGHT
        int8_weight = np.rint(weight / scale).astype(np.int8)
        return x.apply_op("DynamicQuantizeMatMul", int8_weight, scale, None, bias, domain=CONTRIB_DOMAIN)

    def compute_attention_logits(
        self, queries: Value, keys: Value, factor: float, bias: Value | None
    ) -> Value:
        """Return `factor` times the dot product of each query with each key, plus `bias`."""
        if not self._is_quantized:
            return queries.apply_op("Gemm", keys, bias, alpha=factor, transB=1)
        max_magnitudes = keys.apply_op("Abs").apply_op("ReduceMax", [1], keepdims=0)
        scale = max_magnitudes * (1 / MAX_QUANTIZED_WEIGHT) + 1e-12
        scaled_keys = keys.apply_op("Div", scale.reshape(-1, 1))
        int8_keys = scaled_keys.apply_op("QuantizeLinear", 1.0, np.int8(0)).transpose(1, 0)
        return queries.apply_op(
            "DynamicQuantizeMatMul", int8_keys, scale * factor, None, bias, domain=CONTRIB_DOMAIN
        )

    def apply_linear(self, x: Value, name: str, *, full_precision: bool = False) -> Value:
        return self.apply_affine(x, *self.get_linear_parameters(name), full_precision=full_precision)

    def apply_layer_norm(self, x: Value, name: str, epsilon: float = 1e-5) -> Value:
        scale, shift = self.tensors[f"{name}.weight"], self.tensors[f"{name}.bias"]
        return x.apply_op("LayerNormalization", scale, shift, epsilon=epsilon)

    def apply_convolution(
        self, x: Value, name: str, stride: int = 1, padding: int = 0, group_count: int = 1
    ) -> Value:
        weight, bias = self.tensors[f"{name}.weight"], self.tensors[f"{name}.bias"]
        return x.apply_op("Conv", weight, bias, strides=[stride] * 2, pads=[padding] * 4, group=group_count)

    def apply_downsampling(self, x: Value, convolution_name: str, norm_name: str, padding: int = 0) -> Value:
        """Apply a stride-2 convolution, layer normalization over channels, and GELU to (1, C, H, W) `x`."""
        # LayerNormalization is slow with so few channels. Centring the weights subtracts the mean instead.
        weight, bias = (self.tensors[f"{convolution_name}.{suffix}"] for suffix in ("weight", "bias"))
        centred_weight, centred_bias = weight - weight.mean(axis=0), bias - bias.mean()
        x = x.apply_op("Conv", centred_weight, centred_bias, strides=[2, 2], pads=[padding] * 4)
        std = ((x * x).apply_op("ReduceMean", [1]) + 1e-6).apply_op("Sqrt")
        scale, shift = (self.tensors[f"{norm_name}.{suffix}"][:, None, None] for suffix in ("weight", "bias"))
        return (x.apply_op("Div", std) * scale + shift).apply_gelu()

    def apply_attention(self, queries: Value, keys: Value, values: Value, head_count: int) -> Value:
        """Apply scaled dot-product attention to (batch, tokens, channels) tensors."""
        return queries.apply_op(
            "MultiHeadAttention", keys, values, num_heads=head_count, domain=CONTRIB_DOMAIN
        )

    def serialize_model(self, outputs: Sequence[Value]) -> bytes:
        output_infos = [helper.make_empty_tensor_value_info(value.name) for value in outputs]
        graph = helper.make_graph(self._nodes, "sam2", self._inputs, output_infos, self._constants)
        opsets = [helper.make_opsetid(domain, version) for domain, version in OPSET_VERSIONS.items()]
        return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION).SerializeToString()


def fuse_linear_layers(first: tuple[Floats, Floats], second: tuple[Floats, Floats]) -> tuple[Floats, Floats]:
    """Return the (weight, bias) that is equivalent to applying `first` and then `second`."""
    # `np.einsum` does not call BLAS, whose rounding depends on the thread count.
    return np.einsum("ij,jk->ik", first[0], second[0]), np.einsum("j,jk->k", first[1], second[0]) + second[1]
