"""The nodes upstream of a Stylize node, and the inputs of their render."""

from collections.abc import Iterable, Iterator

import bpy
from bpy.types import Depsgraph, DepsgraphUpdate, Node, Scene

from ...engine.core.errors import InputError
from ...engine.core.hashing import compute_hash
from ...engine.styles.rendered_input import RenderInputs
from ..registration import handle_events
from .group import find_input_link, iterate_nodes
from .serialization import Serializer

SCENE_DATA_TYPES = {"OBJECT", "MATERIAL", "LIGHT", "WORLD", "CAMERA", "MESH"}


def find_scene(node: Node) -> Scene:
    """Return a scene whose compositor uses `node`, also within a group; by default the current scene."""
    scenes = [
        scene
        for scene in (bpy.context.scene, *bpy.data.scenes)
        if scene.compositing_node_group and scene.compositing_node_group.contains_tree(node.id_data)
    ]
    return scenes[0] if scenes else bpy.context.scene


def require_render_scene(node: Node) -> Scene:
    """Return the scene that renders the input of `node`. Raise InputError if there is none."""
    if not find_input_link(node):
        raise InputError(f"node {node.name!r} has no source: select a clip, or link its Image input")
    if (scene := find_scene(node)).compositing_node_group != node.id_data:
        raise InputError(
            f"node {node.name!r} is not directly in a scene's compositor, so its Image input cannot be "
            "rendered: move it there, or unlink the input and select a clip"
        )
    return scene


def read_render_inputs(node: Node) -> RenderInputs:
    """Return the state of the upstream nodes, and of the settings and files that affect their output."""
    scene, settings, serializer = require_render_scene(node), node.node_tree.vidseg, Serializer()
    nodes = find_upstream_nodes(node)
    render_nodes = filter(_reads_3d_render, _expand_groups(nodes))
    rendered_scenes = dict.fromkeys(render_node.scene or scene for render_node in render_nodes)
    settings_hash = compute_hash(
        serializer.serialize_input(node.inputs["Image"]),
        list(map(serializer.serialize_node, nodes)),
        serializer.serialize_compositor_settings(scene),
        list(map(serializer.serialize_render_settings, rendered_scenes)),
    )
    return RenderInputs(settings_hash, tuple(serializer.files), settings.scene_edited, settings.rendered)


def find_upstream_nodes(node: Node) -> list[Node]:
    """Return the nodes that the Image input of `node` depends on, sorted by name."""
    visited, queue = {}, [link.from_node for link in node.inputs["Image"].links]
    while queue:
        if (upstream_node := queue.pop()).name not in visited:
            visited[upstream_node.name] = upstream_node
            queue += [link.from_node for socket in upstream_node.inputs for link in socket.links]
    return [visited[name] for name in sorted(visited)]


def _expand_groups(nodes: Iterable[Node]) -> Iterator[Node]:
    for node in nodes:
        yield node
        if node.type == "GROUP" and node.node_tree:
            yield from _expand_groups(node.node_tree.nodes)


def _reads_3d_render(node: Node) -> bool:
    return node.type == "R_LAYERS" or (node.type == "CRYPTOMATTE_V2" and node.source == "RENDER")


def _is_edit(update: DepsgraphUpdate) -> bool:
    # A render changes the scene's frame, so any update during it also reports the animated data-blocks.
    if bpy.app.is_job_running("RENDER") and getattr(update.id, "animation_data", None):
        return False
    return update.id.id_type != "OBJECT" or update.is_updated_transform or update.is_updated_geometry


@handle_events("depsgraph_update_post")
def _flag_scene_edits(scene: Scene, depsgraph: Depsgraph) -> None:
    """Set `scene_edited` on the nodes whose input renders an edited 3D scene or Mask, which have no hash."""
    edited_types = {update.id.id_type for update in depsgraph.updates if _is_edit(update)}
    is_scene_edited, is_mask_edited = bool(edited_types & SCENE_DATA_TYPES), "MASK" in edited_types
    for node in iterate_nodes() if is_scene_edited or is_mask_edited else ():
        settings = node.node_tree.vidseg
        if settings.rendered and not settings.scene_edited:
            edit_flags = (
                (is_scene_edited and _reads_3d_render(upstream_node))
                or (is_mask_edited and upstream_node.type == "MASK")
                for upstream_node in _expand_groups(find_upstream_nodes(node))
            )
            if any(edit_flags):
                settings.scene_edited = True
