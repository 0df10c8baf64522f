"""The Stylize node: a plain node group around image sequences, so that it renders without the add-on."""

import uuid
from collections.abc import Iterator

import bpy
from bpy.types import ID, MovieClip, Node, NodeLink, NodeTree

from ...engine.storage.result_directory import ShotFolder
from ...engine.styles.bake_status import LoadedSequence
from ...engine.styles.layer_files import Output, find_image_output, find_stored_range, get_output_path
from ..registration import handle_events
from ..results.images import load_sequence, load_stylized_sequence, set_node_timing
from .inner_nodes import BAKE_ROLES, PREVIEW_ROLES, ensure_image_node, get_linked_clip, link_nodes
from .serialization import get_absolute_path

GROUP_NAME = "VidSeg Stylize"
VERSION = 2


def create_group() -> NodeTree:
    group = bpy.data.node_groups.new(GROUP_NAME, "CompositorNodeTree")
    group.vidseg.uid, group.vidseg.version = _generate_uid(), VERSION
    group.color_tag = "FILTER"
    group.default_group_node_width = 200
    for name in ("Image", "Ink", "Regions"):
        socket_type = "NodeSocketColor" if name == "Image" else "NodeSocketFloat"
        group.interface.new_socket(name, in_out="OUTPUT", socket_type=socket_type)
    group.interface.new_socket("Image", socket_type="NodeSocketColor").hide_value = True
    for name in ("Mix", "Mask"):
        socket = group.interface.new_socket(name, socket_type="NodeSocketFloat")
        socket.subtype = "FACTOR"
        socket.default_value, socket.min_value, socket.max_value = 1, 0, 1
    link_nodes(group, None)
    return group


def get_group(node: Node | None) -> NodeTree | None:
    """Return the node group of `node` if it is a Stylize node, otherwise None."""
    group = node.node_tree if node and node.bl_idname == "CompositorNodeGroup" else None
    return group if group and group.vidseg.uid else None


def get_layer(group: NodeTree) -> str:
    return f"node_{group.vidseg.uid}"


def iterate_nodes(include_linked: bool = False) -> Iterator[Node]:
    """Yield the Stylize nodes of the open file, by default without those linked from a library."""
    for tree in bpy.data.node_groups:
        if tree.type == "COMPOSITING":
            nodes = filter(get_group, tree.nodes)
            yield from (node for node in nodes if include_linked or not find_library(node))


def find_library(node: Node) -> ID | None:
    return node.id_data.library or node.node_tree.library


def find_input_link(node: Node) -> NodeLink:
    """Return the link that feeds the Image input of `node`, or None if there is none or it is muted."""
    return next((link for link in node.inputs["Image"].links if not link.is_muted), None)


def find_source_clip(node: Node) -> MovieClip | None:
    """Return the clip whose files are the source of `node`, or None if the source is its Image input."""
    settings, link = node.node_tree.vidseg, find_input_link(node)
    is_clip_linked = (
        link
        and settings.source == "CLIP"
        and link.from_node.type == "MOVIECLIP"
        and (link.from_node.clip, link.from_socket.identifier) == (settings.clip, "Image")
    )
    return settings.clip if is_clip_linked or not link else None


def sync_source(node: Node) -> None:
    """Make the group of `node` blend with the node's present source, and drop a preview of another."""
    clip = find_source_clip(node)
    if clip != get_linked_clip(node.node_tree):
        if any(find_source_clip(user) != clip for user in _list_users(node.node_tree)):
            node.node_tree = node.node_tree.copy()
            make_single_user(node)
        node.node_tree.vidseg.version = VERSION
        remove_preview(node.node_tree)
        link_nodes(node.node_tree, clip)


def make_single_user(node: Node) -> NodeTree:
    """Return the group of `node`, after separating it from any copy with which it would share files."""
    group = node.node_tree
    if not find_source_clip(node) and len(_list_users(group)) > 1:
        group = node.node_tree = group.copy()
    other_groups = (tree for tree in bpy.data.node_groups if tree != group and hasattr(tree, "vidseg"))
    if any(tree.vidseg.uid == group.vidseg.uid for tree in other_groups):
        settings = group.vidseg
        settings.uid = _generate_uid()
        settings.baked = settings.rendered = settings.directory = ""
        _remove_sequences(group, [*BAKE_ROLES, *PREVIEW_ROLES])
    return group


def load_bake(
    group: NodeTree, owner: ID, results: ShotFolder, layer: str, frames: range, frame_offset: int
) -> None:
    """Display the source `frames` of `layer`, and the stored frames that adjoin them.

    `frame_offset` is the source frame at scene frame 0.
    """
    image_output = find_image_output(results, layer, frames[0])
    outputs = dict(zip(BAKE_ROLES, (image_output, Output.SOURCE, Output.INK, Output.IDS), strict=True))
    stored_frames = find_stored_range(results, layer, image_output, frames)
    _load_sequences(group, owner, results, layer, outputs, stored_frames, frame_offset)
    group.vidseg.baked, group.vidseg.version = layer, VERSION
    remove_preview(group)


def load_preview(
    group: NodeTree, owner: ID, results: ShotFolder, layer: str, frames: range, frame_offset: int
) -> None:
    image_output = find_image_output(results, layer, frames[0])
    outputs = dict(zip(PREVIEW_ROLES, (image_output, Output.SOURCE), strict=True))
    _load_sequences(group, owner, results, layer, outputs, frames, frame_offset)


def remove_preview(group: NodeTree) -> None:
    _remove_sequences(group, list(PREVIEW_ROLES))


def get_preview_frame(group: NodeTree) -> int | None:
    """Return the scene frame on which `group` displays a preview, if there is one."""
    image_node = group.nodes.get(PREVIEW_ROLES.image)
    return image_node.frame_start if image_node else None


def list_baked_sequences(group: NodeTree) -> list[LoadedSequence]:
    sequences = []
    for image_node in filter(None, map(group.nodes.get, BAKE_ROLES)):
        first_frame = image_node.frame_offset + 1
        frames = range(first_frame, first_frame + image_node.frame_duration)
        path = get_absolute_path(image_node.image) if image_node.image else None
        sequences.append(LoadedSequence(path, frames, first_frame - image_node.frame_start))
    return sequences


def _load_sequences(
    group: NodeTree,
    owner: ID,
    results: ShotFolder,
    layer: str,
    outputs: dict[str, Output],
    frames: range,
    frame_offset: int,
) -> None:
    """Load each role's output into its Image node, or remove that node if the layer has no source frames."""
    paths = {role: get_output_path(results, layer, output, frames[0]) for role, output in outputs.items()}
    unused_roles = [role for role in outputs if outputs[role] is Output.SOURCE and not paths[role].exists()]
    for role in (role for role in outputs if role not in unused_roles):
        image_node, name = ensure_image_node(group, role), f".{GROUP_NAME} {role}"
        if outputs[role] in (Output.INK, Output.IDS):
            image_node.image = load_sequence(owner, paths[role], name, image_node.image)
            image_node.image.colorspace_settings.is_data = True
        else:
            image_node.image = load_stylized_sequence(
                owner, results, layer, paths[role], name, image_node.image
            )
        set_node_timing(image_node, frames, frames.start - frame_offset)
    _remove_sequences(group, unused_roles)


def _remove_sequences(group: NodeTree, roles: list[str]) -> None:
    """Remove the Image nodes of `roles`, and link the remaining nodes."""
    for image_node in list(filter(None, map(group.nodes.get, roles))):
        image = image_node.image
        group.nodes.remove(image_node)
        if image and not image.users:
            bpy.data.images.remove(image)
    link_nodes(group, get_linked_clip(group))


def _list_users(group: NodeTree) -> list[Node]:
    return [node for node in iterate_nodes() if node.node_tree == group]


def _generate_uid() -> str:
    return uuid.uuid4().hex[:8]


@handle_events("depsgraph_update_post", "frame_change_pre")
def _sync_sources(*_: object) -> None:
    for node in list(iterate_nodes()):
        sync_source(node)
