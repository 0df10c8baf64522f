"""Blender Masks that are created from mattes, and Masks that are used as keys."""

import cv2
import numpy as np
import pytest
from synthetic import compute_iou, make_shot
from vidseg.splines.fitting import fit_shapes

SIZE = (192, 128)


@pytest.fixture
def render_mask(bpy, link_output, render_frame):
    def render_mask(mask, frame):
        node = link_output("CompositorNodeMask")
        node.mask = mask
        return render_frame(frame, SIZE)[..., 0]

    return render_mask


@pytest.fixture
def generated_mask(bpy, annotated_shot):
    annotated_shot.clip.vidseg.method = "CLASSIC"
    bpy.ops.vidseg.segment()
    bpy.ops.vidseg.make_mask(clip=annotated_shot.clip.name, object="ball")
    return bpy.data.masks["ball"]


def test_mask_fits_object_and_scene_is_unchanged(bpy, annotated_shot, generated_mask, render_mask):
    assert (bpy.context.scene.frame_current, len(bpy.data.scenes)) == (1, 1)
    assert len(generated_mask.layers) == 1 and len(generated_mask.layers[0].splines[0].points) <= 10
    for index in (0, 2, 5):
        rendered = render_mask(generated_mask, index + 1)
        assert compute_iou(rendered > 0.5, annotated_shot.shot.labels[index] > 0) > 0.92


def test_auto_tolerance_switch_keeps_the_fitted_value(annotated_shot, generated_mask):
    settings = annotated_shot.clip.vidseg
    assert settings.use_auto_tolerance and settings.mask_tolerance == settings.fitted_tolerance > 0
    settings.use_auto_tolerance = False
    assert settings.tolerance == settings.fitted_tolerance
    settings.use_auto_tolerance = True
    assert settings.tolerance == 0


def test_unedited_mask_is_replaced_and_edited_mask_is_kept(bpy, import_addon, annotated_shot, generated_mask):
    bpy.ops.vidseg.make_mask(object="ball")
    (mask,) = bpy.data.masks
    with import_addon("results.masks").edit_mask(mask, annotated_shot.clip) as scene:
        scene.frame_set(4)
        point = mask.layers[0].splines[0].points[0]
        point.co.x, point.select = point.co.x + 0.02, True
        bpy.ops.mask.shape_key_insert()
    bpy.ops.vidseg.make_mask(object="ball")
    assert len(bpy.data.masks) == 2 and bpy.data.masks["ball"] == mask


def test_holes_feather_and_empty_frames_match_mattes(bpy, import_addon, open_clip, render_mask):
    ring = cv2.circle(cv2.circle(np.zeros((128, 192), np.uint8), (90, 64), 50, 255, -1), (90, 64), 22, 0, -1)
    mattes = {1: ring, 2: 0 * ring, 3: cv2.GaussianBlur(ring, (0, 0), 3)}
    shapes = fit_shapes("ring", mattes.get, range(1, 4), tolerance=1)
    mask = import_addon("results.masks").create_mask(open_clip(make_shot(frame_count=3)), shapes)
    for frame, matte in mattes.items():
        assert np.abs(render_mask(mask, frame) - matte / 255).mean() < 0.015


def test_mask_fits_anamorphic_footage(bpy, annotated_shot, render_mask):
    annotated_shot.clip.vidseg.method, annotated_shot.clip.display_aspect = "CLASSIC", (2, 1)
    bpy.context.scene.render.pixel_aspect_x = 2
    bpy.ops.vidseg.segment()
    bpy.ops.vidseg.make_mask()
    assert compute_iou(render_mask(bpy.data.masks["ball"], 3) > 0.5, annotated_shot.shot.labels[2] > 0) > 0.92


def test_mask_key_is_tracked_without_strokes(bpy, import_addon, annotated_shot, generated_mask):
    clip = annotated_shot.clip
    clip.annotation.layers[0].frames.remove(clip.annotation.layers[0].frames[0])
    bpy.ops.vidseg.mask_as_key(mask="ball")
    bpy.ops.vidseg.segment()
    results = import_addon("results.directories").ensure_result_directory(clip)
    matte = cv2.imread(str(results.matte_path("ball", 1006)), cv2.IMREAD_GRAYSCALE)
    assert compute_iou(matte > 127, annotated_shot.shot.labels[5] > 0) > 0.88
