"""SAM 2.1's mask decoder, and the encoder for mask prompts."""

import numpy as np

from ..graph_builder import Graph, Value

HEAD_COUNT = 8
MASK_COUNT = 4


def build_mask_decoder(graph: Graph) -> list[Value]:
    """Return four masks' logits in token order, their IoU estimates and pointers, and the presence logit."""
    image = graph.add_input("features", 1, "tokens", 256)
    position = graph.add_input("position", 1, "tokens", 256)
    token_names = ("obj_score_token", "iou_token", "mask_tokens")
    output_tokens = np.concatenate([graph.tensors[f"mask_decoder.{name}.weight"] for name in token_names])
    point_tokens = graph.add_input("prompts", 1, "points", 256)
    tokens = prompts = graph.add_node("Concat", output_tokens[None], point_tokens, axis=1)

    for layer in range(2):
        name = f"mask_decoder.transformer.layers.{layer}"
        queries = tokens + prompts if layer else tokens
        attended = _apply_attention(graph, f"{name}.self_attn", queries, queries, tokens)
        tokens = graph.apply_layer_norm(tokens + attended if layer else attended, f"{name}.layer_norm1")
        keys = image + position
        attended = _apply_attention(graph, f"{name}.cross_attn_token_to_image", tokens + prompts, keys, image)
        tokens = graph.apply_layer_norm(tokens + attended, f"{name}.layer_norm2")
        tokens = tokens + _apply_mlp(graph, f"{name}.mlp", tokens, has_middle_layer=False)
        tokens = graph.apply_layer_norm(tokens, f"{name}.layer_norm3")
        attended = _apply_attention(
            graph, f"{name}.cross_attn_image_to_token", keys, tokens + prompts, tokens
        )
        image = graph.apply_layer_norm(image + attended, f"{name}.layer_norm4")
    name = "mask_decoder.transformer"
    attended = _apply_attention(
        graph, f"{name}.final_attn_token_to_image", tokens + prompts, image + position, image
    )
    tokens = graph.apply_layer_norm(tokens + attended, f"{name}.layer_norm_final_attn").reshape(-1, 256)

    pixels = _upsample_tokens(graph, image, "mask_decoder.upscale_conv1")
    pixels = pixels + graph.add_input("middle", "halves", 64)
    pixels = graph.apply_layer_norm(pixels, "mask_decoder.upscale_layer_norm", 1e-6).apply_gelu()
    pixels = _upsample_tokens(graph, pixels, "mask_decoder.upscale_conv2")
    pixels = pixels + graph.add_input("fine", "quarters", 32)
    filters = [
        _apply_mlp(graph, f"mask_decoder.output_hypernetworks_mlps.{index}", tokens.gather_rows([2 + index]))
        for index in range(MASK_COUNT)
    ]
    return [
        graph.add_node("Concat", *filters, axis=0).apply_op("Gemm", pixels.apply_gelu(), transB=1),
        _apply_mlp(graph, "mask_decoder.iou_prediction_head", tokens.gather_rows([1])).apply_op("Sigmoid"),
        _apply_mlp(graph, "object_pointer_proj", tokens.gather_rows(np.arange(2, 2 + MASK_COUNT))),
        _apply_mlp(graph, "mask_decoder.pred_obj_score_head", tokens.gather_rows([0])),
    ]


def build_mask_prompt_encoder(graph: Graph) -> list[Value]:
    """Return the dense prompt embedding, in row-major order, of mask logits at stride 4."""
    name = "prompt_encoder.mask_embed"
    x = graph.add_input("mask", 1, 1, "height", "width")
    for layer in (1, 2):
        x = graph.apply_downsampling(x, f"{name}.conv{layer}", f"{name}.layer_norm{layer}")
    return [graph.apply_linear(x.transpose(0, 2, 3, 1).reshape(-1, 16), f"{name}.conv3", full_precision=True)]


def _apply_attention(graph: Graph, name: str, queries: Value, keys: Value, values: Value) -> Value:
    queries = graph.apply_linear(queries, f"{name}.q_proj", full_precision=True)
    keys = graph.apply_linear(keys, f"{name}.k_proj", full_precision=True)
    values = graph.apply_linear(values, f"{name}.v_proj", full_precision=True)
    attended = graph.apply_attention(queries, keys, values, HEAD_COUNT)
    return graph.apply_linear(attended, f"{name}.o_proj", full_precision=True)


def _apply_mlp(graph: Graph, name: str, x: Value, has_middle_layer: bool = True) -> Value:
    x = graph.apply_linear(x, f"{name}.proj_in", full_precision=True).apply_relu()
    if has_middle_layer:
        x = graph.apply_linear(x, f"{name}.layers.0", full_precision=True).apply_relu()
    return graph.apply_linear(x, f"{name}.proj_out", full_precision=True)


def _upsample_tokens(graph: Graph, x: Value, name: str) -> Value:
    """Apply a transposed 2x2 convolution. Each token becomes four consecutive ones, as in `TokenGrid`."""
    weight, bias = graph.tensors[f"{name}.weight"], graph.tensors[f"{name}.bias"]
    matrix = weight.transpose(0, 2, 3, 1).reshape(len(weight), -1)
    return graph.apply_affine(x, matrix, np.tile(bias, 4), full_precision=True).reshape(-1, len(bias))
