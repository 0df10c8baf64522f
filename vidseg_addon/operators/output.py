"""Operators that output the mattes: to the compositor, as a Mask, or as exported files."""

from contextlib import suppress

from bpy.props import BoolProperty, FloatProperty, StringProperty
from bpy.types import Context, Event, MovieClip

from ...engine.core.errors import VidSegError
from ...engine.core.strokes import normalize_object_name
from ..clip import object_layers
from ..clip.clip_info import create_clip_property, find_clip
from ..clip.properties import RELATIVE_PATH_OPTIONS
from ..jobs import tracking_tasks
from ..jobs.scheduler import JobOperator, Task
from ..preferences import resolve_path
from ..results import compositor
from ..results.scene_matching import SETTING_GROUPS, find_scene_changes
from .base import ClipOperator, find_synced_clip


class _MatchingOperator(ClipOperator):
    """The base class of operators that offer to match the scene's settings to the clip."""

    def invoke(self, context: Context, event: Event) -> set[str]:
        with suppress(VidSegError):  # `execute` reports it.
            clip = find_clip(context, self.clip)
            if changes := find_scene_changes(context.scene, clip):
                self.properties.clip = clip.name
                for group in changes:
                    setattr(self, f"match_{group.lower()}", True)
                return context.window_manager.invoke_props_dialog(self, confirm_text=self.bl_label)
        return self.execute(context)

    def draw(self, context: Context) -> None:
        self.layout.label(text="Change these scene settings to the clip's:")
        for group, change in find_scene_changes(context.scene, find_clip(context, self.clip)).items():
            self.layout.prop(self, f"match_{group.lower()}", text=change.label)

    def match_scene(self, context: Context, clip: MovieClip) -> None:
        for group, change in find_scene_changes(context.scene, clip).items():
            if getattr(self, f"match_{group.lower()}"):
                change.apply()


def _create_match_properties(default: bool) -> dict[str, object]:
    return {
        f"match_{group.lower()}": BoolProperty(
            name=name, description=description, default=default, options={"SKIP_SAVE"}
        )
        for group, name, description in SETTING_GROUPS
    }


class VIDSEG_OT_match_scene(_MatchingOperator):
    """Give the scene the clip's resolution, frame rate and frame range, and a view that keeps its colours"""

    bl_idname = "vidseg.match_scene"
    bl_label = "Match Scene to Clip"

    __annotations__ = _create_match_properties(default=True)

    def edit_clip(self, context: Context, clip: MovieClip) -> None:
        self.match_scene(context, clip)


class VIDSEG_OT_add_to_compositor(_MatchingOperator):
    """Add the footage and its mattes to the compositor, linked as a cut-out"""

    bl_idname = "vidseg.add_to_compositor"
    bl_label = "Add to Compositor"

    __annotations__ = _create_match_properties(default=False)

    def edit_clip(self, context: Context, clip: MovieClip) -> None:
        if compositor.add_to_compositor(context.scene, clip):
            self.report({"INFO"}, "The cut-out is the compositor's output")
        else:
            self.report({"INFO"}, "The cut-out is in the compositor, below your nodes")
        self.match_scene(context, clip)


class VIDSEG_OT_make_mask(JobOperator):
    """Convert the object's matte to an animated, editable Mask. A Mask that you have edited is kept"""

    bl_idname = "vidseg.make_mask"
    bl_label = "Make Mask"

    clip: create_clip_property()
    object: StringProperty(
        name="Object", description="Defaults to the selected object", options={"SKIP_SAVE"}
    )
    tolerance: FloatProperty(
        name="Tolerance", description="Defaults to the Output panel's value", min=0, options={"SKIP_SAVE"}
    )

    def create_task(self, context: Context) -> Task:
        clip = find_synced_clip(context, self.clip)
        name = normalize_object_name(self.object or object_layers.get_active_name(clip) or "object")
        return tracking_tasks.create_mask_task(clip, name, self.tolerance or clip.vidseg.tolerance or None)


class VIDSEG_OT_export(JobOperator):
    """Write the mattes in the selected format"""

    bl_idname = "vidseg.export"
    bl_label = "Export"

    clip: create_clip_property()
    format: StringProperty(
        name="Format", description="Defaults to the Output panel's value", options={"SKIP_SAVE"}
    )
    path: StringProperty(
        name="Path",
        description="Defaults to the Output panel's value",
        subtype="FILE_PATH",
        options={"SKIP_SAVE", *RELATIVE_PATH_OPTIONS},
    )

    def create_task(self, context: Context) -> Task:
        clip = find_synced_clip(context, self.clip)
        format, path = self.format or clip.vidseg.export_format, self.path or clip.vidseg.export_path
        return tracking_tasks.create_export_task(clip, format.lower(), resolve_path(path) if path else None)
