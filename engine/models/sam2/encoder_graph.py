"""SAM 2.1's image encoder (Hiera and its neck) for an image of any size.

Tokens are in `TokenGrid` order, in which every attention window and every 2x2 pooling cell is contiguous.
After the patch embedding, the encoder therefore needs only reshapes, and never reorders tokens.
"""

import numpy as np

from ..graph_builder import Graph, Value, fuse_linear_layers
from ..model_spec import ModelSpec

PIXEL_MEAN = np.array([0.485, 0.456, 0.406], np.float32) * 255
PIXEL_STD = np.array([0.229, 0.224, 0.225], np.float32) * 255
BACKBONE_PREFIX = "vision_encoder.backbone"
LAYER_NORM_EPSILON = 1e-6


def build_image_encoder(graph: Graph, model: ModelSpec) -> list[Value]:
    """Return the features at strides 16, 8 and 4. The last two are projected for the mask decoder."""
    window_length = graph.add_input("window", 1, dtype=np.int64)
    # The number of tokens in an attention window, for each stage.
    window_lengths: list[int | Value] = [64, 16, window_length, window_length.apply_op("Div", [4])]
    x = _embed_patches(graph)
    stage_outputs = []
    block_index = 0
    for stage, block_count in enumerate(model.stage_block_counts):
        for index_in_stage in range(block_count):
            has_pooling = stage > 0 and index_in_stage == 0
            is_global = block_index in model.global_attention_blocks
            block_window_length = None if is_global else window_lengths[stage - has_pooling]
            name = f"{BACKBONE_PREFIX}.blocks.{block_index}"
            x = _apply_block(graph, x, name, 1 << stage, block_window_length, has_pooling)
            block_index += 1
        stage_outputs.append(x)

    neck = [graph.get_linear_parameters(f"vision_encoder.neck.convs.{3 - stage}") for stage in range(4)]
    coarsest = graph.apply_affine(stage_outputs[3], *neck[3], full_precision=True).reshape(-1, 1, 256)
    features = graph.apply_affine(stage_outputs[2], *neck[2], full_precision=True).reshape(-1, 4, 256)
    features = features + coarsest
    skip_features = []
    for stage in (1, 0):
        layer = fuse_linear_layers(neck[stage], graph.get_linear_parameters(f"mask_decoder.conv_s{stage}"))
        skip_features.append(graph.apply_affine(stage_outputs[stage], *layer, full_precision=True))
    return [features.reshape(-1, 256), *skip_features]


def _embed_patches(graph: Graph) -> Value:
    """Return the (patches, channels) tokens at stride 4, with position embeddings, in `TokenGrid` order."""
    image = graph.add_input("picture", 1, "height", "width", 3, dtype=np.uint8).transpose(0, 3, 1, 2)
    image = (image.apply_op("Cast", to=1) + -PIXEL_MEAN[:, None, None]) * (1 / PIXEL_STD[:, None, None])
    x = graph.apply_convolution(image, f"{BACKBONE_PREFIX}.patch_embed.projection", stride=4, padding=3)

    # The learned position embedding is resized to the image by one interpolation matrix for each axis.
    embedding = graph.tensors[f"{BACKBONE_PREFIX}.pos_embed"][0].transpose(1, 2, 0)
    side, _, channel_count = embedding.shape
    resized = graph.add_input("down", "rows", side) @ embedding.reshape(side, -1)
    resized = graph.add_input("across", "columns", side) @ resized.reshape(-1, side, channel_count)
    x = (x.transpose(0, 2, 3, 1) + resized).reshape(-1, channel_count)
    x = x.gather_rows(graph.add_input("order", "patches", dtype=np.int64)).reshape(-1, 64, channel_count)

    window_embedding = graph.tensors[f"{BACKBONE_PREFIX}.pos_embed_window"].reshape(channel_count, *[2] * 6)
    window_embedding = window_embedding.transpose(1, 4, 2, 5, 3, 6, 0).reshape(64, channel_count)
    return (x + window_embedding).reshape(-1, channel_count)


def _apply_block(
    graph: Graph, x: Value, name: str, head_count: int, window_length: int | Value | None, has_pooling: bool
) -> Value:
    """Apply a transformer block with `window_length` tokens per window, or global attention for None."""
    weights, biases = graph.get_linear_parameters(f"{name}.attn.qkv")
    channel_count = len(biases) // 3
    window_shape = (-1, window_length) if window_length else (1, -1)
    normalized = graph.apply_layer_norm(x, f"{name}.layer_norm1", LAYER_NORM_EPSILON)
    queries, keys, values = (
        graph.apply_affine(normalized, weight, bias).reshape(*window_shape, channel_count)
        for weight, bias in zip(np.split(weights, 3, axis=1), np.split(biases, 3), strict=True)
    )
    if has_pooling:
        queries = _apply_max_pool(queries, channel_count)
        shortcut = graph.apply_linear(normalized, f"{name}.proj").reshape(1, -1, channel_count)
        x = _apply_max_pool(shortcut, channel_count).reshape(-1, channel_count)
    attended = graph.apply_attention(queries, keys, values, head_count).reshape(-1, channel_count)
    x = x + graph.apply_linear(attended, f"{name}.attn.proj")
    normalized = graph.apply_layer_norm(x, f"{name}.layer_norm2", LAYER_NORM_EPSILON)
    hidden = graph.apply_linear(normalized, f"{name}.mlp.proj_in").apply_gelu()
    return x + graph.apply_linear(hidden, f"{name}.mlp.proj_out")


def _apply_max_pool(x: Value, channel_count: int) -> Value:
    return x.reshape(0, -1, 4, channel_count).apply_op("ReduceMax", [2], keepdims=0)
