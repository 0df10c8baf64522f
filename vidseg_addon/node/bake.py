"""Baking and previewing a Stylize node."""

from dataclasses import dataclass, replace
from typing import Any

import bpy
from bpy.types import ID, Node

from ...engine.core.errors import Cancelled, InputError
from ...engine.storage.result_directory import ShotFolder
from ...engine.styles.bake_status import BakeInputs, ClipSource
from ...engine.styles.layer_files import Output, get_output_path
from ...engine.styles.rendered_input import RenderedInput, RenderInputs
from ...engine.worker.messages import Operation
from ..jobs import scheduler
from ..preferences import get_resources
from ..results.directories import ensure_result_directory
from . import group, input_render, status
from .grease_pencil import create_grease_pencil


@dataclass(frozen=True)
class BakeOptions:
    """`force` recomputes current results, and `grease_pencil` also creates an object of the brush strokes.

    `preview` stylizes one frame independently. `is_automatic` marks a preview that the user did not start.
    """

    force: bool = False
    grease_pencil: bool = False
    preview: bool = False
    is_automatic: bool = False


@dataclass(frozen=True)
class _Bake:
    """A bake in progress. Undo invalidates references, so it identifies data-blocks by `session_uid`."""

    tree_uid: int
    owner_uid: int  # The clip or node group that owns the result directory.
    inputs: BakeInputs
    options: BakeOptions

    @property
    def layer(self) -> str:
        return self.inputs.layer + "_preview" * self.options.preview

    def ensure_results(self) -> ShotFolder:
        """Return the result directory, which a save can move. A rendered preview has its own within it."""
        results = ensure_result_directory(require_data_block(self.owner_uid))
        is_rendered_preview = self.options.preview and isinstance(self.inputs.source, RenderInputs)
        return ShotFolder(results.work_path("preview")) if is_rendered_preview else results

    def start_job(self, background: bool) -> None:
        (scheduler.start_job if background else scheduler.run_job)(self.create_task())

    def create_task(self) -> scheduler.Task:
        inputs, options, results = self.inputs, self.options, self.ensure_results()
        arguments: dict[str, Any] = {
            "clip": RenderedInput(results).directory,
            "out": results.root,
            "style": inputs.style,
            "regions": inputs.regions,
            "frames": inputs.frames,
            "layer": self.layer,
            "ink": not options.preview,
            "ids": not options.preview,
            "vectors": options.grease_pencil,
            "preview": options.preview,
            # Blender's Movie Clip node ignores EXR windows, as the mattes do, but its Image node does not.
            "use_plate_window": True,
            "force": options.force,
            "overwrite": True,
            "resources": get_resources(),
        }
        if isinstance(source := inputs.source, ClipSource):
            arguments |= {
                "clip": source.path,
                "colorspace": source.colorspace,
                "strokes": source.merge_strokes,
            }
        return scheduler.Task(
            "Previewing" if options.preview else "Baking",
            Operation.STYLIZE_CLIP,
            arguments,
            self._load_results,
            recreate=self.create_task,
            pushes_undo=not options.is_automatic,
            is_silent=options.is_automatic,
            owner_uid=self.tree_uid,
        )

    def _load_results(self, results: ShotFolder) -> str | None:
        tree, owner, inputs = (
            require_data_block(self.tree_uid),
            require_data_block(self.owner_uid),
            self.inputs,
        )
        load_sequences = group.load_preview if self.options.preview else group.load_bake
        load_sequences(tree, owner, results, self.layer, inputs.frames, inputs.frame_offset)
        status.clear_checks()
        if self.options.grease_pencil:
            stroke_paths = {
                frame - inputs.frame_offset: get_output_path(results, self.layer, Output.VECTORS, frame)
                for frame in inputs.frames
            }
            return f"Created {create_grease_pencil(bpy.context.scene, stroke_paths).name!r}"
        return None


def get_bake_state(node: Node) -> str:
    """Return "Baked", "Stale" or "Not baked"."""
    return status.get_status(node).state


def bake_node(node: Node, options: BakeOptions, scene_frames: range | None, background: bool) -> None:
    """Stylize `scene_frames` of the source of `node`, by default the scene's, and load the result."""
    tree = group.make_single_user(node)
    group.sync_source(node)
    inputs = status.read_inputs(node, scene_frames)
    if options.preview and scene_frames and scene_frames[0] + inputs.frame_offset not in inputs.frames:
        raise InputError(f"frame {scene_frames[0]} is outside the clip: go to a frame within the clip")
    owner = group.find_source_clip(node) or tree
    bake = _Bake(tree.session_uid, owner.session_uid, inputs, options)
    for job in find_jobs(node):
        job.cancel()
    # An automatic preview reuses the rendered frame, because a render blocks the user's own.
    if isinstance(inputs.source, RenderInputs) and not options.is_automatic:
        _ensure_rendered_input(node, bake, inputs.source, background)
    else:
        bake.start_job(background)


def find_jobs(node: Node) -> list[scheduler.Job]:
    """Return the running bakes and previews of `node`."""
    layer = group.get_layer(node.node_tree)
    return [job for job in scheduler.running_jobs if job.task.arguments.get("layer", "").startswith(layer)]


def require_data_block(session_uid: int) -> ID:
    """Return the clip or node group with `session_uid`. Raise InputError if it no longer exists."""
    for data_block in (*bpy.data.node_groups, *bpy.data.movieclips):
        if data_block.session_uid == session_uid:
            return data_block
    raise InputError("the node or its clip was deleted: add it again")


def _ensure_rendered_input(node: Node, bake: _Bake, render_inputs: RenderInputs, background: bool) -> None:
    """Render the frames of the input of `node` that are missing or stale, then start `bake`."""
    settings, options = node.node_tree.vidseg, bake.options
    input_render.check_renderable(node, bake.inputs.frames)
    rendered_input = RenderedInput(bake.ensure_results())
    if options.preview:
        rendered_input.remove_frames()
    elif not options.force and (frames := rendered_input.extend_range(render_inputs, bake.inputs.frames)):
        if rendered_input.list_frames().issuperset(frames):
            bake.start_job(background)
            return
        # Another frame changes the source as a whole, so the frames rendered earlier are stylized again.
        bake = replace(bake, inputs=replace(bake.inputs, frames=frames))
    else:
        settings.rendered, settings.scene_edited = rendered_input.start_render(render_inputs), False
    _render_missing_frames(node, bake, background)


def _render_missing_frames(node: Node, bake: _Bake, background: bool) -> None:
    """Render the frames of `bake` that are not stored, then start it. Raise Cancelled if the render is."""
    rendered_input, frames = RenderedInput(bake.ensure_results()), bake.inputs.frames
    missing_frames = set(frames) - rendered_input.list_frames()
    parent_uid, node_name = node.id_data.session_uid, node.name

    def continue_bake() -> None:
        current_input = RenderedInput(bake.ensure_results())
        has_moved = current_input.directory != rendered_input.directory  # By a save during the render.
        if has_moved:
            current_input.move_frames_from(rendered_input, missing_frames)
        if current_input.list_frames().issuperset(frames):
            bake.start_job(background)
        elif has_moved and (current_node := require_data_block(parent_uid).nodes.get(node_name)):
            _render_missing_frames(current_node, bake, background)
        else:
            raise Cancelled

    input_render.render_input(node, frames, rendered_input.directory, continue_bake, background)
