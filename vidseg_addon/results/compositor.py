"""Each object's mattes as a Blender Image, and the compositor nodes that use them."""

import math

import bpy
from bpy.types import Image, MovieClip, Node, NodeSocket, NodeTree, Scene

from ...engine.core.errors import InputError
from ..clip import request_builder
from ..clip.clip_info import get_clip_info
from .directories import find_result_directory
from .foreground_group import ensure_foreground_group
from .images import load_sequence, set_node_timing
from .locations import OWNER_KEY
from .status import read_stored_results

OBJECT_KEY = "vidseg_object"  # Custom property of a matte's Image: the uid of its object.
ROLE_KEY = "vidseg_role"  # Custom property of generated nodes, so that a second call reuses them.
PLATE_SEQUENCE_ROLE = "plate sequence"
COLUMN_WIDTH, ROW_HEIGHT = 260, 340  # Spacing of new nodes, in node editor units.
REFERENCE_AREA_PIXELS = 854 * 480  # Footage up to this size has colour samples 2 pixels apart.
DISPLAY_GAMMA = 2.2  # Integer footage is matted in its own encoding, which this approximates.


def find_matte_images(clip: MovieClip) -> dict[str, Image]:
    """Return the local matte Images of `clip` by object uid."""
    clip_images = (image for image in bpy.data.images if image.get(OWNER_KEY) == clip and not image.library)
    return {image[OBJECT_KEY]: image for image in clip_images if OBJECT_KEY in image}


def load_mattes(clip: MovieClip) -> list[Image]:
    """Reload and return the Image of each tracked object, and update the timing of the nodes that use it."""
    results, stored = find_result_directory(clip), read_stored_results(clip)
    record = request_builder.build_record(clip)
    existing_images = find_matte_images(clip)
    loaded_images = []
    for uid, name in record.names.items():
        stored_name = record.get_stored_name(stored.record, uid)
        if results is None or stored_name not in stored.objects or not stored.tracked:
            continue
        path = results.matte_path(stored_name, min(stored.tracked))
        image = load_sequence(clip, path, f"{name} matte", existing_images.get(uid))
        if image.get("vidseg_name", name) != name:
            image.name = f"{name} matte"
        image[OBJECT_KEY], image["vidseg_name"], image.use_fake_user = uid, name, True
        image.colorspace_settings.is_data = True
        for node in _find_image_nodes(image):
            source_frames = range(min(stored.tracked), max(stored.tracked) + 1)
            set_node_timing(node, source_frames, get_clip_info(clip).get_scene_frame(source_frames.start))
        edges = (
            stored.manifest.objects[stored.objects.index(stored_name)].edges or stored.manifest.edge_settings
        )
        for node in _list_nodes("MATH"):
            if node.get(ROLE_KEY) == f"exclude {uid}" and node.get(OWNER_KEY) == clip:
                node.inputs[1].default_value = bool(edges and not edges.keeps_coverage)
        loaded_images.append(image)
    for node in _list_nodes("IMAGE"):
        if node.get(ROLE_KEY) == PLATE_SEQUENCE_ROLE and node.get(OWNER_KEY) == clip:
            clip_info = get_clip_info(clip)
            set_node_timing(node, clip_info.frames, clip_info.scene_frame_limits[0])
    return loaded_images


def remove_deleted_mattes(clip: MovieClip) -> None:
    """Remove the Image and generated nodes of each deleted object. The next run archives its files."""
    existing_uids = {row.uid for row in clip.vidseg.objects}
    for uid, image in find_matte_images(clip).items():
        if uid not in existing_uids:
            for node in _find_image_nodes(image):
                if ROLE_KEY in node:
                    node.id_data.nodes.remove(node)
            bpy.data.images.remove(image)


def add_to_compositor(scene: Scene, clip: MovieClip) -> bool:
    """Add nodes that cut the objects out of `clip`, and return whether they are the scene's output.

    The edge is decontaminated. An output that is already linked is not changed.
    """
    matte_images = load_mattes(clip)
    if not matte_images:
        raise InputError("there are no mattes yet: draw on an object and press Segment")
    if scene.compositing_node_group is None:
        scene.compositing_node_group = bpy.data.node_groups.new("Compositor Nodes", "CompositorNodeTree")
    tree = scene.compositing_node_group
    top_y = min((node.location.y - 2 * ROW_HEIGHT for node in tree.nodes), default=0)

    def ensure_node(role: str, node_type: str, column: int, row: float) -> Node:
        clip_nodes = (node for node in tree.nodes if node.get(OWNER_KEY) == clip)
        node = next((node for node in clip_nodes if node.get(ROLE_KEY) == role), None)
        if node is None:
            node = tree.nodes.new(node_type)
            node[ROLE_KEY], node[OWNER_KEY] = role, clip
            node.location = column * COLUMN_WIDTH, top_y - row * ROW_HEIGHT
        return node

    clip_info = get_clip_info(clip)
    if any(map(clip_info.find_data_window, clip_info.frames)):
        # The Movie Clip node centres each frame's data window, and the Image node keeps it in position.
        clip_node = ensure_node(PLATE_SEQUENCE_ROLE, "CompositorNodeImage", 0, 0)
        clip_node.image = clip_node.image or bpy.data.images.load(str(clip_info.path))
        clip_node.image.source, clip_node.image.colorspace_settings.name = "SEQUENCE", clip_info.colorspace
    else:
        clip_node = ensure_node("plate", "CompositorNodeMovieClip", 0, 0)
        clip_node.clip = clip
    union = excluded = None
    for row, image in enumerate(matte_images, 1):
        matte_node = ensure_node(image[OBJECT_KEY], "CompositorNodeImage", 0, row)
        matte_node.image = image
        socket = matte_node.outputs["Image"]
        # `load_mattes` sets the factor to 1 for a grown or softened matte, which is not decontaminated.
        exclude_node = ensure_node(f"exclude {image[OBJECT_KEY]}", "ShaderNodeMath", 1, row + 0.25)
        exclude_node.operation, exclude_node.label, exclude_node.hide = "MULTIPLY_ADD", "Exclude", True
        exclude_node.inputs[2].default_value = 0
        _link_sockets(tree, socket, exclude_node.inputs[0])
        if excluded is not None:
            _link_sockets(tree, excluded, exclude_node.inputs[2])
        excluded = exclude_node.outputs[0]
        if union is not None:
            # Sum the mattes, because adjacent objects split the coverage of their border pixels.
            add_node = ensure_node(f"add {image[OBJECT_KEY]}", "ShaderNodeMath", 1, row - 0.5)
            add_node.operation, add_node.use_clamp = "ADD", True
            _link_sockets(tree, union, add_node.inputs[0])
            _link_sockets(tree, socket, add_node.inputs[1])
            socket = add_node.outputs[0]
        union = socket
    foreground = ensure_node("foreground", "CompositorNodeGroup", 2, 0)
    if foreground.node_tree is None:
        foreground.node_tree, source = ensure_foreground_group(), read_stored_results(clip).manifest.source
        foreground.inputs["Scale"].default_value = 2 * math.sqrt(
            max(1, math.prod(clip.size) / REFERENCE_AREA_PIXELS)
        )
        foreground.inputs["Gamma"].default_value = 1 if source and source.is_float else DISPLAY_GAMMA
    for name, socket in (("Image", clip_node.outputs[0]), ("Alpha", union), ("Exclude", excluded)):
        _link_sockets(tree, socket, foreground.inputs[name])
    cut_out = ensure_node("cut-out", "CompositorNodeSetAlpha", 3, 0)
    _link_sockets(tree, foreground.outputs[0], cut_out.inputs["Image"])
    _link_sockets(tree, union, cut_out.inputs["Alpha"])
    load_mattes(clip)

    if not any(node.type == "VIEWER" for node in tree.nodes):
        tree.links.new(cut_out.outputs[0], ensure_node("viewer", "CompositorNodeViewer", 4, 0.5).inputs[0])
    if not any(getattr(item, "in_out", "") == "OUTPUT" for item in tree.interface.items_tree):
        tree.interface.new_socket("Image", in_out="OUTPUT", socket_type="NodeSocketColor")
    outputs = [node for node in tree.nodes if node.type == "GROUP_OUTPUT" and node.is_active_output]
    output_socket = (outputs[0] if outputs else ensure_node("output", "NodeGroupOutput", 4, 0)).inputs[0]
    if not output_socket.is_linked:
        tree.links.new(cut_out.outputs[0], output_socket)
    return output_socket.links[0].from_node == cut_out


def _link_sockets(tree: NodeTree, source: NodeSocket, target: NodeSocket) -> None:
    """Link `source` to `target`, unless the user has linked a node of their own to `target`."""
    if all(ROLE_KEY in link.from_node for link in target.links):
        tree.links.new(source, target)


def _list_nodes(node_type: str) -> list[Node]:
    trees = [tree for tree in bpy.data.node_groups if tree.type == "COMPOSITING" and not tree.library]
    return [node for tree in trees for node in tree.nodes if node.type == node_type]


def _find_image_nodes(image: Image) -> list[Node]:
    return [node for node in _list_nodes("IMAGE") if node.image == image]
