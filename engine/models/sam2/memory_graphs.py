"""SAM 2.1's memory encoder and memory attention."""

import numpy as np

from ..graph_builder import CONTRIB_DOMAIN, Graph, Value, fuse_linear_layers

LAYER_COUNT = 4
CHANNEL_COUNT = 256
# MLP units whose weight magnitude decayed in training to this fraction of the median are pruned.
PRUNING_FRACTION = 0.15


def build_memory_encoder(graph: Graph) -> list[Value]:
    """Return the (tokens, 64) memory of a frame's features and its mask, which has values in [-10, 10]."""
    name = "memory_encoder"
    x = graph.add_input("mask", 1, 1, "height", "width")
    for layer in range(4):
        layer_name = f"{name}.mask_downsampler.layers.{layer}"
        x = graph.apply_downsampling(x, f"{layer_name}.conv", f"{layer_name}.layer_norm", padding=1)
    x = graph.apply_linear(x.transpose(0, 2, 3, 1), f"{name}.mask_downsampler.final_conv")
    features = graph.add_input("features", 1, "rows", "columns", CHANNEL_COUNT)
    x = x + graph.apply_linear(features, f"{name}.feature_projection")
    for layer in range(2):
        layer_name = f"{name}.memory_fuser.layers.{layer}"
        hidden = graph.apply_convolution(
            x.transpose(0, 3, 1, 2), f"{layer_name}.depthwise_conv", padding=3, group_count=CHANNEL_COUNT
        )
        hidden = graph.apply_layer_norm(hidden.transpose(0, 2, 3, 1), f"{layer_name}.layer_norm", 1e-6)
        hidden = graph.apply_linear(hidden, f"{layer_name}.pointwise_conv1").apply_gelu()
        weight, bias = graph.get_linear_parameters(f"{layer_name}.pointwise_conv2")
        scale = graph.tensors[f"{layer_name}.scale"]
        x = x + graph.apply_affine(hidden, weight * scale, bias * scale)
    return [graph.apply_linear(x, f"{name}.projection", full_precision=True).reshape(-1, 64)]


def build_memory_attention(graph: Graph) -> list[Value]:
    """Return a frame's features conditioned on the memories.

    The input "weight" is the logarithm of the number of tokens that each memory token represents.
    """
    x = graph.add_input("features", "tokens", CHANNEL_COUNT)
    memory_keys, memory_values = (graph.add_input(name, "memories", 64) for name in ("keys", "values"))
    log_counts = graph.add_input("weight", "memories")
    frame_rotary = [graph.add_input(name, "tokens", CHANNEL_COUNT // 2) for name in ("cos", "sin")]
    memory_rotary = [graph.add_input(name, "memories", CHANNEL_COUNT // 2) for name in ("key_cos", "key_sin")]
    for layer in range(LAYER_COUNT):
        name = f"memory_attention.layers.{layer}"
        prefix = f"{name}.self_attn"
        normalized = graph.apply_layer_norm(x, f"{name}.layer_norm1")
        queries = _apply_rotary_embedding(graph.apply_linear(normalized, f"{prefix}.q_proj"), frame_rotary)
        keys = _apply_rotary_embedding(graph.apply_linear(normalized, f"{prefix}.k_proj"), frame_rotary)
        attended = _apply_attention(queries, keys, graph.apply_linear(normalized, f"{prefix}.v_proj"), None)
        x = x + graph.apply_linear(attended, f"{prefix}.o_proj")

        prefix = f"{name}.cross_attn_image"
        normalized = graph.apply_layer_norm(x, f"{name}.layer_norm2")
        queries = _apply_rotary_embedding(graph.apply_linear(normalized, f"{prefix}.q_proj"), frame_rotary)
        keys = graph.apply_linear(memory_keys, f"{prefix}.k_proj", full_precision=True)
        keys = _apply_rotary_embedding(keys, memory_rotary)
        # Attention weights sum to one, so the 64-channel values can be averaged before they are projected.
        projection = fuse_linear_layers(
            graph.get_linear_parameters(f"{prefix}.v_proj"), graph.get_linear_parameters(f"{prefix}.o_proj")
        )
        attended = _apply_attention(queries, keys, memory_values, log_counts)
        x = x + graph.apply_affine(attended, *projection, full_precision=True)

        x = x + _apply_pruned_mlp(graph, graph.apply_layer_norm(x, f"{name}.layer_norm3"), name)
    return [graph.apply_layer_norm(x, "memory_attention.layer_norm")]


def _apply_pruned_mlp(graph: Graph, x: Value, name: str) -> Value:
    input_weight, input_bias = graph.get_linear_parameters(f"{name}.linear1")
    output_weight, output_bias = graph.get_linear_parameters(f"{name}.linear2")
    magnitudes = np.linalg.norm(input_weight, axis=0) * np.linalg.norm(output_weight, axis=1)
    is_active = magnitudes > PRUNING_FRACTION * np.median(magnitudes)
    hidden = graph.apply_affine(x, input_weight[:, is_active], input_bias[is_active]).apply_relu()
    return graph.apply_affine(hidden, output_weight[is_active], output_bias)


def _apply_rotary_embedding(x: Value, cos_and_sin: list[Value]) -> Value:
    """Apply the rotary position embedding to (tokens, channels) `x`."""
    rotated = x.reshape(1, -1, CHANNEL_COUNT).apply_op(
        "RotaryEmbedding", np.zeros(1, np.int64), *cos_and_sin, interleaved=1, domain=CONTRIB_DOMAIN
    )
    return rotated.reshape(-1, CHANNEL_COUNT)


def _apply_attention(queries: Value, keys: Value, values: Value, bias: Value | None) -> Value:
    logits = queries.graph.compute_attention_logits(queries, keys, CHANNEL_COUNT**-0.5, bias)
    return logits.apply_op("Softmax") @ values
