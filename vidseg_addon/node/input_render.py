"""Rendering of the Image input of a Stylize node to files, with a temporary copy of its scene."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import bpy
from bpy.types import Node, Scene

from ...engine.core.errors import Cancelled, InputError, VidSegError
from ...engine.styles.rendered_input import FILE_STEM
from ..jobs import scheduler
from ..registration import handle_events
from .group import find_input_link
from .upstream import find_upstream_nodes, require_render_scene

SCENE_NAME = ".VidSeg Input"
RENDER_POLL_INTERVAL_SECONDS = 0.2


def check_renderable(node: Node, frames: range) -> None:
    require_render_scene(node)
    if bpy.app.is_job_running("RENDER"):
        raise InputError("Blender is rendering: bake when it has finished")
    if frames.start < 0:
        raise InputError(f"Blender cannot render frame {frames.start}: use frames from 0")


def render_input(
    node: Node, frames: range, directory: Path, on_end: Callable[[], None], background: bool
) -> None:
    """Render the `frames` that `directory` lacks. Call `on_end` when the render finishes or is cancelled."""
    scene_name, tree_uid = _create_scene(node, frames, directory).name, node.node_tree.session_uid
    view_preferences = bpy.context.preferences.view
    display_type = view_preferences.render_display_type

    def poll_render() -> float | None:
        if bpy.app.is_job_running("RENDER"):
            return RENDER_POLL_INTERVAL_SECONDS
        _remove_scenes()
        try:
            with suppress(Cancelled):
                on_end()
        except VidSegError as error:
            scheduler.set_notice(scheduler.Notice(scheduler.format_error(error), error, owner_uid=tree_uid))
        return None

    try:
        view_preferences.render_display_type = "NONE"
        operator_result = bpy.ops.render.render(
            "INVOKE_DEFAULT" if background else "EXEC_DEFAULT", animation=True, scene=scene_name
        )
    except RuntimeError as error:
        _remove_scenes()
        raise InputError(
            f"the node's input cannot be rendered ({str(error).strip()}): fix that error and bake again"
        ) from None
    finally:
        view_preferences.render_display_type = display_type
    if "RUNNING_MODAL" in operator_result:
        bpy.app.timers.register(poll_render, first_interval=RENDER_POLL_INTERVAL_SECONDS)
    else:
        _remove_scenes()
        on_end()


def _create_scene(node: Node, frames: range, directory: Path) -> Scene:
    """Return a copy of the scene that writes the input of `node`, so the user's settings do not change."""
    scene = require_render_scene(node).copy()
    scene.name = SCENE_NAME
    tree = scene.compositing_node_group = node.id_data.copy()
    source = find_input_link(tree.nodes[node.name]).from_socket
    upstream_names = {upstream_node.name for upstream_node in find_upstream_nodes(node)}
    for copied_node in list(tree.nodes):
        if copied_node.name not in upstream_names:
            tree.nodes.remove(copied_node)
    tree.interface.clear()
    tree.interface.new_socket("Image", in_out="OUTPUT", socket_type="NodeSocketColor")
    tree.links.new(source, tree.nodes.new("NodeGroupOutput").inputs[0])
    scene.frame_start, scene.frame_end, scene.frame_step = frames[0], frames[-1], 1
    render = scene.render
    render.use_compositing = render.use_file_extension = render.save_output = True
    render.use_sequencer = render.use_stamp = render.use_multiview = False
    render.use_overwrite = render.use_placeholder = False
    # Blender interprets braces in an output path as a template.
    render.filepath = str(directory).replace("{", "{{").replace("}", "}}") + f"/{FILE_STEM}.####"
    image_settings = render.image_settings
    image_settings.media_type = "IMAGE"
    image_settings.file_format = "OPEN_EXR"
    image_settings.color_management = "FOLLOW_SCENE"
    image_settings.color_mode, image_settings.color_depth, image_settings.exr_codec = "RGBA", "16", "ZIP"
    return scene


@handle_events("load_post")
def _remove_scenes(*_: object) -> None:
    """Remove the temporary scene. A file that was saved during the render also contains it."""
    for scene in [scene for scene in bpy.data.scenes if scene.name.startswith(SCENE_NAME)]:
        bpy.data.batch_remove([scene, *filter(None, [scene.compositing_node_group])])
