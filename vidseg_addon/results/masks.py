"""Fitted splines as a Blender Mask that is animated by shape keys."""

import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import bpy
import numpy as np
from bpy.types import Mask, MovieClip, Scene

from ...engine.core.errors import InputError
from ...engine.splines.shapes import Shapes, SplineLayer
from ..clip.clip_info import ClipInfo, get_clip_info, get_pixel_aspect
from ..clip.mask_content import serialize_layer
from ..clip.mask_rendering import create_temporary_scene

# Custom properties of a Mask: its object's name, its checksum at creation, and its clip.
OBJECT_KEY, CHECKSUM_KEY = "vidseg_object", "vidseg_made"
CLIP_KEY = "vidseg_clip"


def create_mask(clip: MovieClip, shapes: Shapes) -> Mask:
    """Return a new Mask named after the object. It replaces the previous one unless that was edited."""
    if not shapes.layers:
        raise InputError(f"{shapes.object_name!r} has no matte on any frame: draw on it and press Segment")
    clip_info = get_clip_info(clip)
    mask = bpy.data.masks.new(shapes.object_name)
    mask.use_fake_user = True
    mask.frame_start, mask.frame_end = (max(0, scene_frame) for scene_frame in clip_info.scene_frame_limits)
    with edit_mask(mask, clip) as scene:
        for layer in shapes.layers:
            _add_layer(mask, scene, layer, clip, (shapes.width, shapes.height))
        mask[CLIP_KEY], mask[OBJECT_KEY] = clip, shapes.object_name
        mask[CHECKSUM_KEY] = _compute_checksum(mask, scene)
    for old_mask in list(bpy.data.masks):
        if old_mask == mask or (old_mask.get(CLIP_KEY), old_mask.get(OBJECT_KEY)) != (
            clip,
            shapes.object_name,
        ):
            continue
        stored_checksum = old_mask.get(CHECKSUM_KEY)
        with edit_mask(old_mask, clip) as scene:
            is_unedited = not old_mask.library and stored_checksum == _compute_checksum(old_mask, scene)
        if is_unedited:
            name = old_mask.name
            old_mask.user_remap(mask)
            bpy.data.masks.remove(old_mask)
            mask.name = name
    return mask


def show_mask(clip: MovieClip, mask: Mask) -> None:
    """Open `mask` in each Clip Editor that displays `clip`."""
    for window in bpy.context.window_manager.windows:
        for space in (area.spaces.active for area in window.screen.areas if area.type == "CLIP_EDITOR"):
            if space.clip == clip and space.view == "CLIP":
                space.mode, space.mask = "MASK", mask


def _add_layer(
    mask: Mask, scene: Scene, spline_layer: SplineLayer, clip: MovieClip, plate_size: tuple[int, int]
) -> None:
    clip_info, aspect = get_clip_info(clip), get_pixel_aspect(clip)
    frame_ranges = np.array(spline_layer.frame_ranges) - clip_info.frame_offset
    kind = "Hole" if spline_layer.is_hole else "Shape"
    layer = mask.layers.new(name=f"{kind} {frame_ranges[0, 0]} to {frame_ranges[-1, 1]}")
    layer.blend = "SUBTRACT" if spline_layer.is_hole else "MERGE_ADD"
    spline = layer.splines.new()
    spline.use_cyclic = True
    spline.points.add(len(spline_layer.corner_flags) - 1)
    for point in spline.points:
        point.handle_left_type = point.handle_right_type = "FREE"
        point.select = True
    for source_frame, points in _list_shape_keys(spline_layer, clip_info):
        scene.frame_set(clip_info.get_scene_frame(source_frame))
        window = clip_info.find_data_window(source_frame)
        size = np.array((window.width, window.height) if window else plate_size)
        pixels = points[:, :6].reshape(-1, 3, 2) - ((window.x, window.y) if window else 0)
        # Mask coordinates are normalized by the longer side of the displayed image.
        scale = np.array([aspect, -1]) / max(size[0] * aspect, size[1])
        positions = (_inset_points(pixels, size) - size / 2) * scale + 0.5
        for point_index, name in enumerate(("handle_left", "co", "handle_right")):
            spline.points.foreach_set(name, positions[:, point_index].ravel())
        spline.points.foreach_set("weight", points[:, 6] * abs(scale[1]))
        bpy.ops.mask.shape_key_insert()
    for point, is_corner in zip(spline.points, spline_layer.corner_flags, strict=True):
        point.select = False
        if not is_corner:
            point.handle_left_type = point.handle_right_type = "ALIGNED_DOUBLESIDE"
    for first_frame, last_frame in frame_ranges.tolist():
        for scene_frame, is_hidden in ((first_frame - 1, True), (first_frame, False), (last_frame + 1, True)):
            layer.hide = layer.hide_render = is_hidden
            layer.keyframe_insert("hide", frame=scene_frame)
            layer.keyframe_insert("hide_render", frame=scene_frame)


def _list_shape_keys(spline_layer: SplineLayer, clip_info: ClipInfo) -> list[tuple[int, np.ndarray]]:
    """Return each keyframe's source frame and (N, 7) points. If the data window moves, every frame is one."""
    key_frames = [keyframe.frame for keyframe in spline_layer.keyframes]
    points = np.array([keyframe.points for keyframe in spline_layer.keyframes])
    frames = [frame for first, last in spline_layer.frame_ranges for frame in range(first, last + 1)]
    if not any(map(clip_info.find_data_window, frames)):
        return list(zip(key_frames, points, strict=True))
    points = np.apply_along_axis(lambda values: np.interp(frames, key_frames, values), 0, points)
    return list(zip(frames, points, strict=True))


def _inset_points(points: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Move (N, 3, 2) control points and their handles inwards by half of Blender's anti-aliasing width.

    Blender anti-aliases a spline outwards only, over `size.max() / size.min()` pixels.
    """
    tangents = points[:, 2] - points[:, 0]
    lengths = np.hypot(*tangents.T)[:, None] + 1e-9
    offsets = size.max() / size.min() / 2 * tangents[:, ::-1] * (-1, 1) / lengths
    return points + offsets[:, None]


def _compute_checksum(mask: Mask, scene: Scene) -> str:
    """Return a checksum of `mask` evaluated on every frame, since the API does not expose shape keys."""
    checksum = 0
    for scene_frame in range(mask.frame_start - 1, mask.frame_end + 2):
        scene.frame_set(scene_frame)
        for layer in mask.layers:
            content = layer.name.encode() if layer.hide_render else serialize_layer(layer)
            checksum = zlib.crc32(content, checksum)
    return f"{checksum:08x}"


def override_attribute(cleanup: ExitStack, owner: object, name: str, value: object) -> None:
    """Set the attribute `name` of `owner` to `value` until `cleanup` exits."""
    cleanup.callback(setattr, owner, name, getattr(owner, name))
    setattr(owner, name, value)


@contextmanager
def edit_mask(mask: Mask, clip: MovieClip) -> Iterator[Scene]:
    """Open `mask` in a Clip Editor, which the shape key operators require, and yield a temporary scene.

    The scene is empty, which makes frame changes fast.
    """
    window = bpy.context.window or bpy.context.window_manager.windows[0]
    area = max(window.screen.areas, key=lambda area: area.type == "CLIP_EDITOR")
    with ExitStack() as cleanup:
        scene = cleanup.enter_context(create_temporary_scene())
        override_attribute(cleanup, window, "scene", scene)
        override_attribute(cleanup, area, "type", "CLIP_EDITOR")
        override_attribute(cleanup, area.spaces.active, "view", "CLIP")
        override_attribute(cleanup, area.spaces.active, "clip", clip)
        override_attribute(cleanup, area.spaces.active, "mode", "MASK")
        override_attribute(cleanup, area.spaces.active, "mask", mask)
        region = next(region for region in area.regions if region.type == "WINDOW")
        with bpy.context.temp_override(window=window, area=area, region=region):
            yield scene
