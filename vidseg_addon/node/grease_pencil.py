"""Brush strokes as an animated Grease Pencil object that fills the camera's view."""

from collections.abc import Mapping
from pathlib import Path

import bpy
import numpy as np
from bpy.types import Object, Scene

DATA_BLOCK_NAME = "VidSeg Strokes"
MIN_CAMERA_DISTANCE = 1.0  # In scene units. A larger near clipping distance increases it.


def create_grease_pencil(scene: Scene, stroke_paths: Mapping[int, Path]) -> Object:
    """Return a new object with the strokes in `stroke_paths`, which has one .npz file per scene frame.

    An existing object is never reused, so that the user's edits are not lost.
    """
    if scene.camera is None:
        scene.camera = bpy.data.objects.new("Camera", bpy.data.cameras.new("Camera"))
        scene.collection.objects.link(scene.camera)
    camera = scene.camera.data
    corners = np.array(camera.view_frame(scene=scene))
    distance = max(MIN_CAMERA_DISTANCE, 2 * camera.clip_start)
    if camera.type != "ORTHO":
        corners *= distance / -corners[0, 2]
    view_min, view_max = corners.min(axis=0)[:2], corners.max(axis=0)[:2]

    grease_pencil = bpy.data.grease_pencils.new(DATA_BLOCK_NAME)
    grease_pencil.stroke_depth_order = "2D"
    material = bpy.data.materials.new(DATA_BLOCK_NAME)
    bpy.data.materials.create_gpencil_data(material)
    grease_pencil.materials.append(material)
    layer = grease_pencil.layers.new("Strokes")
    layer.use_lights = False
    for scene_frame, path in stroke_paths.items():
        with np.load(path) as strokes:
            points, radii = strokes["points"], strokes["radii"]
            colours, opacities = strokes["colours"], strokes["opacities"]
        stroke_count, point_count = radii.shape
        drawing = layer.frames.new(scene_frame).drawing
        if not stroke_count:
            continue
        drawing.add_strokes([point_count] * stroke_count)
        xy = view_min + (points.reshape(-1, 2) * (1, -1) + (0, 1)) * (view_max - view_min)
        positions = np.column_stack([xy, np.full(len(xy), -distance)])
        vertex_colours = np.column_stack([colours, np.ones(stroke_count)]).repeat(point_count, axis=0)
        for name, data_type, field, values in (
            ("position", "FLOAT_VECTOR", "vector", positions),
            ("radius", "FLOAT", "value", radii * (view_max - view_min)[0]),
            ("opacity", "FLOAT", "value", opacities.repeat(point_count)),
            ("vertex_color", "FLOAT_COLOR", "color_srgb", vertex_colours),
        ):
            attribute = drawing.attributes.get(name) or drawing.attributes.new(name, data_type, "POINT")
            attribute.data.foreach_set(field, values.astype(np.float32).ravel())
    strokes_object = bpy.data.objects.new(DATA_BLOCK_NAME, grease_pencil)
    strokes_object.parent = scene.camera
    scene.collection.objects.link(strokes_object)
    return strokes_object
