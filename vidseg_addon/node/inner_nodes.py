"""The nodes inside a Stylize node's group, which select and blend its source and its image sequences."""

from typing import NamedTuple

from bpy.types import MovieClip, Node, NodeSocket, NodeTree

MAX_REGION_ID = 65535  # Region ids are stored as 16-bit integers, which Blender normalizes to 0..1.


class _BakeRoles(NamedTuple):
    image: str = "Image"
    source: str = "Source"
    ink: str = "Ink"
    regions: str = "Regions"


class _PreviewRoles(NamedTuple):
    image: str = "Preview"
    source: str = "Preview Source"


# The names of the Image nodes. A `source` sequence replaces a clip whose EXR data window varies.
BAKE_ROLES, PREVIEW_ROLES = _BakeRoles(), _PreviewRoles()
CLIP_NODE_NAME = "Footage"


def ensure_image_node(group: NodeTree, role: str) -> Node:
    return _ensure_node(group, role, "CompositorNodeImage", -4, _get_row(role))


def get_linked_clip(group: NodeTree) -> MovieClip | None:
    """Return the clip that `group` blends with, or None if it blends with its Image input."""
    clip_node = group.nodes.get(CLIP_NODE_NAME)
    return clip_node.clip if clip_node and clip_node.outputs["Image"].is_linked else None


def link_nodes(group: NodeTree, clip: MovieClip | None) -> None:
    """Link the inner nodes for the source `clip`, or the Image input. Frames with no bake show the source."""
    link, nodes = group.links.new, group.nodes
    inputs = _ensure_node(group, "Inputs", "NodeGroupInput", -4, -1).outputs
    outputs = _ensure_node(group, "Outputs", "NodeGroupOutput", 2, 0).inputs
    source = inputs["Image"]
    if clip:
        clip_node = _ensure_node(group, CLIP_NODE_NAME, "CompositorNodeMovieClip", -4, 0)
        clip_node.clip, source = clip, clip_node.outputs["Image"]
    elif CLIP_NODE_NAME in nodes:
        nodes.remove(nodes[CLIP_NODE_NAME])
    styled = source
    for roles in (BAKE_ROLES, PREVIEW_ROLES):
        styled = _select_sequence(group, roles.image, styled)
        source = _select_sequence(group, roles.source, source)
    factor = _ensure_math_node(group, "Share", "MULTIPLY", inputs["Mix"], inputs["Mask"], -1)
    link(_ensure_blend_node(group, factor, source, styled), outputs["Image"])
    if ink := _select_sequence(group, BAKE_ROLES.ink, None):
        link(ink, outputs["Ink"])
    if ids := _select_sequence(group, BAKE_ROLES.regions, None):
        scaled_ids = _ensure_math_node(group, "Scale Ids", "MULTIPLY", ids, MAX_REGION_ID, 1)
        link(_ensure_math_node(group, "Round Ids", "ROUND", scaled_ids, 0, 2), outputs["Regions"])


def _select_sequence(group: NodeTree, role: str, default: NodeSocket | None) -> NodeSocket:
    """Return a socket with the sequence `role` on its frames, and `default` or black on other frames."""
    range_name, switch_name = f"In {role} Range", f"Select {role}"
    image_node = group.nodes.get(role)
    if image_node is None:
        for unused_node in list(filter(None, map(group.nodes.get, (range_name, switch_name)))):
            group.nodes.remove(unused_node)
        return default
    row = _get_row(role)
    scene_frame = _ensure_node(group, "Time", "CompositorNodeSceneTime", -4, -2).outputs["Frame"]
    centre_frame = image_node.frame_start + (image_node.frame_duration - 1) / 2
    is_in_range = _ensure_math_node(group, range_name, "COMPARE", scene_frame, centre_frame, row, column=-3)
    is_in_range.node.inputs[2].default_value = image_node.frame_duration / 2
    switch = _ensure_node(group, switch_name, "CompositorNodeSwitch", -2, row)
    group.links.new(is_in_range, switch.inputs["Switch"])
    group.links.new(image_node.outputs["Image"], switch.inputs["On"])
    switch.inputs["Off"].default_value = 0, 0, 0, 1
    if default:
        group.links.new(default, switch.inputs["Off"])
    return switch.outputs[0]


def _get_row(role: str) -> int:
    return 1 + (*BAKE_ROLES, *PREVIEW_ROLES).index(role)


def _ensure_node(group: NodeTree, name: str, node_type: str, column: int, row: int) -> Node:
    """Return the inner node `name`, creating it if necessary. A .blend file stores these names."""
    node = group.nodes.get(name)
    if node is None:
        node = group.nodes.new(node_type)
        node.name = node.label = name
        node.location = 220 * column, -320 * row
    return node


def _ensure_math_node(
    group: NodeTree,
    name: str,
    operation: str,
    first_operand: NodeSocket,
    second_operand: NodeSocket | float,
    row: int,
    column: int = -1,
) -> NodeSocket:
    node = _ensure_node(group, name, "ShaderNodeMath", column, row)
    node.operation = operation
    group.links.new(first_operand, node.inputs[0])
    if isinstance(second_operand, NodeSocket):
        group.links.new(second_operand, node.inputs[1])
    else:
        node.inputs[1].default_value = second_operand
    return node.outputs[0]


def _ensure_blend_node(
    group: NodeTree, factor: NodeSocket, source: NodeSocket, styled: NodeSocket
) -> NodeSocket:
    node = _ensure_node(group, "Blend", "ShaderNodeMix", 1, 0)
    node.data_type = "RGBA"
    inputs = {socket.identifier: socket for socket in node.inputs}
    for output, identifier in ((factor, "Factor_Float"), (source, "A_Color"), (styled, "B_Color")):
        group.links.new(output, inputs[identifier])
    return next(socket for socket in node.outputs if socket.identifier == "Result_Color")
