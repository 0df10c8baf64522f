"""The content of a Blender Mask as bytes and hashes. The API does not expose a Mask's shape keys."""

from collections.abc import Iterable
from dataclasses import astuple

import numpy as np
from bpy.types import Mask, MaskLayer, MaskParent, MaskSplinePoint, MovieClip

from ...engine.core.hashing import compute_hash
from .clip_info import get_clip_info, get_pixel_aspect, get_plate_size, get_start_frame
from .mask_rendering import create_temporary_scene

# Stored checksums include these, so the lists must not change.
CHECKSUM_PROPERTIES = {
    "layer": ("name", "alpha", "blend", "invert", "falloff", "use_fill_holes", "use_fill_overlap"),
    "spline": ("use_cyclic", "use_fill", "offset_mode", "weight_interpolation"),
}


def serialize_layer(layer: MaskLayer) -> bytes:
    parts = [repr([getattr(layer, name) for name in CHECKSUM_PROPERTIES["layer"]]).encode()]
    for spline in layer.splines:
        point_attributes = [(len(point.feather_points), bool(point.parent.id)) for point in spline.points]
        spline_values = [getattr(spline, name) for name in CHECKSUM_PROPERTIES["spline"]]
        parts.append(repr([point_attributes, *spline_values]).encode())
        for name, component_count in (("handle_left", 2), ("co", 2), ("handle_right", 2), ("weight", 1)):
            values = np.empty(component_count * len(spline.points), np.float32)
            spline.points.foreach_get(name, values)
            parts.append(values.round(5).tobytes())
    return b"".join(parts)


def compute_frame_hashes(clip: MovieClip, mask: Mask, source_frames: Iterable[int]) -> dict[int, str]:
    """Return a hash for each of `source_frames`. Frames with equal hashes have equal renders of `mask`."""
    clip_info, parents = get_clip_info(clip), _list_parents(mask)
    constant_hash = compute_hash(
        get_plate_size(clip),
        get_pixel_aspect(clip),
        [
            (layer.fill_solver, [spline.use_self_intersection_check for spline in layer.splines])
            for layer in mask.layers
        ],
        [[(feather.u, feather.weight) for feather in point.feather_points] for point in _list_points(mask)],
        [(point.parent.parent, point.parent.sub_parent) for point in _list_points(mask)],
        list(map(_list_markers, parents)),
    )
    hashes = {}
    with create_temporary_scene() as scene:
        for source_frame in source_frames:
            scene.frame_set(scene_frame := clip_info.get_scene_frame(source_frame))
            layers = mask.evaluated_get(scene.view_layers[0].depsgraph).layers
            window = clip_info.find_data_window(source_frame)
            hashes[source_frame] = compute_hash(
                constant_hash,
                [serialize_layer(layer) for layer in layers if not layer.hide_render],
                [scene_frame - get_start_frame(parent.id) for parent in parents],
                window and astuple(window),
            )
    return hashes


def _list_points(mask: Mask) -> list[MaskSplinePoint]:
    return [point for layer in mask.layers for spline in layer.splines for point in spline.points]


def _list_parents(mask: Mask) -> list[MaskParent]:
    """Return one parent for each motion track that a point of `mask` follows."""
    parents = (point.parent for point in _list_points(mask) if point.parent.id)
    return list({(parent.id, parent.parent, parent.sub_parent): parent for parent in parents}.values())


def _list_markers(parent: MaskParent) -> list[object]:
    tracking_object = parent.id.tracking.objects.get(parent.parent) or parent.id.tracking.objects[0]
    is_plane = parent.type == "PLANE_TRACK"
    track = (tracking_object.plane_tracks if is_plane else tracking_object.tracks).get(parent.sub_parent)
    markers = track.markers if track else ()
    return [(marker.frame, np.array(marker.corners if is_plane else marker.co)) for marker in markers]
