"""Upgrade of the Stylize nodes that the first release saved, so that their bakes stay current."""

from contextlib import suppress
from typing import Any

from bpy.types import ID, FCurve, Node, NodeTree

from ...engine.core.errors import InputError
from ...engine.core.hashing import compute_hash
from ..registration import handle_events
from . import group, upstream
from .serialization import Serializer, get_absolute_path


class _Version1Serializer(Serializer):
    """Identifies a file by its size and modification time, and ignores drivers."""

    def serialize_data_block(self, data_block: ID) -> Any:
        if isinstance(data_block, NodeTree):
            bake_hash = getattr(getattr(data_block, "vidseg", None), "baked", "")
            return super().serialize_data_block(data_block), bake_hash
        path = get_absolute_path(data_block)
        timing = (
            [data_block.frame_start, data_block.frame_offset] if data_block.id_type == "MOVIECLIP" else []
        )
        colorspace = getattr(getattr(data_block, "colorspace_settings", None), "name", "")
        file_version = path.is_file() and (path.stat().st_mtime_ns, path.stat().st_size)
        return (
            data_block.name,
            path.name if getattr(data_block, "filepath", "") else "",
            file_version,
            timing,
            colorspace,
        )

    def find_curves(self, owner: Any, name: str) -> list[FCurve]:
        return [curve for curve in super().find_curves(owner, name) if not curve.driver]


def compute_version_1_hash(node: Node) -> str:
    """Return the value that the first release stored in `rendered` for the present input of `node`."""
    scene, serializer = upstream.find_scene(node), _Version1Serializer()
    render = scene.render
    size = render.resolution_x, render.resolution_y, render.resolution_percentage
    nodes = upstream.find_upstream_nodes(node)
    serialized = list(map(serializer.serialize_node, nodes))
    if any(upstream_node.type == "R_LAYERS" for upstream_node in nodes):
        camera = serializer.serialize_value(scene.camera, 0)
        serialized.append([render.engine, render.film_transparent, render.use_motion_blur, camera])
    image_input = serializer.serialize_input(node.inputs["Image"])
    return compute_hash(size, scene.frame_start, scene.frame_end, image_input, serialized)


@handle_events("load_post")
def _upgrade_nodes(*_: object) -> None:
    nodes = [node for node in group.iterate_nodes(include_linked=True) if node.node_tree.vidseg.version == 1]
    rendered_nodes = [
        node for node in nodes if node.node_tree.vidseg.rendered == compute_version_1_hash(node)
    ]
    for node in nodes:
        settings = node.node_tree.vidseg
        # The bake of a clip ignored the Image input, which would now become the source.
        if (
            settings.baked
            and settings.source == "CLIP"
            and settings.clip
            and not group.find_source_clip(node)
        ):
            group.find_input_link(node).is_muted = True
        settings.version = group.VERSION
    for node in rendered_nodes:
        with suppress(InputError, OSError):  # The node then reports the error as stale.
            node.node_tree.vidseg.rendered = upstream.read_render_inputs(node).compute_hash()
