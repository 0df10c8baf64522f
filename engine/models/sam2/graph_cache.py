"""The ONNX graphs of a checkpoint, built on first use and cached on disk."""

import io
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from ...core.arrays import Floats
from ...core.progress import Event, Progress
from ...storage.atomic_write import write_atomically
from ..model_spec import ModelSpec
from ..weights import get_hub_directory, read_weights

# The archive's name includes a checksum of these files, so any change to them rebuilds it.
SOURCE_PATHS = (
    Path(__file__).parents[1] / "graph_builder.py",
    *sorted(Path(__file__).parent.glob("*graph*.py")),
)
# Small tensors that `Sam2Model` applies with NumPy, outside the graphs.
HOST_TENSOR_NAMES = (
    "mask_downsample.bias",
    "mask_downsample.weight",
    "memory_temporal_positional_encoding",
    "no_memory_embedding",
    "no_object_pointer",
    "occlusion_spatial_embedding_parameter",
    "prompt_encoder.no_mask_embed.weight",
    "prompt_encoder.not_a_point_embed.weight",
    "prompt_encoder.point_embed.weight",
    "prompt_encoder.shared_embedding.positional_embedding",
    "temporal_positional_encoding_projection_layer.bias",
    "temporal_positional_encoding_projection_layer.weight",
    "vision_encoder.backbone.pos_embed",
)


def load_graphs(
    model: ModelSpec, weights_path: Path, is_quantized: bool, progress: Progress
) -> tuple[dict[str, bytes], dict[str, Floats]]:
    """Return the serialized graphs and the tensors of `HOST_TENSOR_NAMES`, both by name."""
    source_checksum = zlib.crc32(b"".join(path.read_bytes() for path in SOURCE_PATHS))
    stem = f"{model.name}-{'int8' if is_quantized else 'float'}"
    path = (
        get_hub_directory("HF_ASSETS_CACHE", "assets")
        / "vidseg"
        / f"{stem}-{model.sha256[:8]}-{source_checksum:08x}.zip"
    )
    try:
        with zipfile.ZipFile(path) as archive:  # Reading a member verifies its CRC.
            members = {name: archive.read(name) for name in archive.namelist()}
    except (OSError, zipfile.BadZipFile):
        progress(Event("model", note=f"preparing {model.name} for its first use"))
        members = dict(_build_members(model, weights_path, is_quantized))
        with suppress(OSError):  # If the cache is not writable, the next run builds the graphs again.
            _write_archive(path, members)
    return members, dict(np.load(io.BytesIO(members.pop("tables"))))


def _build_members(model: ModelSpec, weights_path: Path, is_quantized: bool) -> Iterator[tuple[str, bytes]]:
    from safetensors.numpy import load

    from ..graph_builder import Graph, Value
    from .decoder_graph import build_mask_decoder, build_mask_prompt_encoder
    from .encoder_graph import build_image_encoder
    from .memory_graphs import build_memory_attention, build_memory_encoder

    tensors = load(read_weights(weights_path, model))
    builders: dict[str, Callable[[Graph], list[Value]]] = {
        "encoder": partial(build_image_encoder, model=model),
        "memory_attention": build_memory_attention,
        "memory_encoder": build_memory_encoder,
        "decoder": build_mask_decoder,
        "mask_prompt": build_mask_prompt_encoder,
    }
    for name, build_outputs in builders.items():
        graph = Graph(tensors, is_quantized)
        yield name, graph.serialize_model(build_outputs(graph))
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **{name: tensors[name] for name in HOST_TENSOR_NAMES})
    yield "tables", buffer.getvalue()


def _write_archive(path: Path, members: Mapping[str, bytes]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with write_atomically(path) as temporary_path, zipfile.ZipFile(temporary_path, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
