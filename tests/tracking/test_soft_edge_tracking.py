"""A Soft Edge stroke follows its object, and changes the matte only within its band."""

from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from synthetic import compute_iou, create_texture, make_shot
from vidseg import Segmenter, Stroke, TrackSettings, segment
from vidseg.core.geometry import Box
from vidseg.core.mask_logits import MaskLogits
from vidseg.media.image_files import read_grey
from vidseg.tracking.band_propagator import Band, BandPropagator
from vidseg.tracking.tracker import TrackedMask

PLATE_BOX = Box(0, 0, 320, 240)
FRAME_COUNT = 24


def create_transform(frame):
    transform = cv2.getRotationMatrix2D((100, 120), 2.5 * frame, 1 + 0.015 * frame)
    return transform + np.array([[0, 0, 4 * frame], [0, 0, 0]])


@pytest.mark.parametrize("hidden_frames", [(), (5, 6)])
def test_band_follows_rotation_and_growth_and_resumes_identically(hidden_frames):
    rng = np.random.default_rng(0)
    texture, background = (
        create_texture(rng, PLATE_BOX.size, colour) for colour in ((200, 150, 90), (60, 90, 90))
    )
    shape = cv2.ellipse(np.zeros((240, 320), np.float32), (100, 120), (55, 40), 0, 0, 360, 1, -1)
    masks, images = [], []
    for frame in range(FRAME_COUNT):
        alpha, colours = (
            cv2.warpAffine(image, create_transform(frame), PLATE_BOX.size) for image in (shape, texture)
        )
        masks.append(None if frame in hidden_frames else MaskLogits.from_mask(alpha > 0.5))
        images.append((background + alpha[..., None] * (colours - background)).clip(0, 255).astype(np.uint8))
    frames = SimpleNamespace(box=PLATE_BOX, read_image=images.__getitem__)
    angles = np.linspace(-2.2, -0.9, 12)
    band = Band(np.stack([100 + 55 * np.cos(angles), 120 + 40 * np.sin(angles)], axis=1), 10.0)
    propagator, state = (
        BandPropagator(frames, masks.__getitem__, lambda _: TrackedMask(None), 0, band, 1, {}),
        {},
    )
    for frame in range(1, FRAME_COUNT):
        (result,) = propagator.track_step(frame - 1, FRAME_COUNT - 1)
        resumed = BandPropagator(frames, masks.__getitem__, lambda _: TrackedMask(None), 0, band, 1, state)
        resumed.track_step(frame - 1, FRAME_COUNT - 1)
        state = resumed.get_state()
        assert np.array_equal(state["points"], propagator.get_state()["points"])
        assert (result.mask is None) == (frame in hidden_frames)
    expected = Band(cv2.transform(band.points[None], create_transform(frame))[0], 10 * (1 + 0.015 * frame))
    actual_area, expected_area = (
        mask.resample_to(PLATE_BOX) > 0 for mask in (result.mask, expected.create_mask(PLATE_BOX))
    )
    assert compute_iou(actual_area, expected_area) > 0.7


@pytest.mark.parametrize(("uncertainty", "expected_x"), [(0.1, 200), (0.9, 100)])
def test_band_returns_to_reliable_track_of_its_part(uncertainty, expected_x):
    def create_mask(x0, x1):
        return MaskLogits.from_mask(
            cv2.rectangle(np.zeros((240, 320), np.uint8), (x0, 100), (x1, 140), 1, -1) > 0
        )

    image = create_texture(np.random.default_rng(0), PLATE_BOX.size, (120, 120, 120)).astype(np.uint8)
    frames = SimpleNamespace(box=PLATE_BOX, read_image=lambda _: image)
    parts = [TrackedMask(create_mask(80, 120)), TrackedMask(create_mask(180, 220), uncertainty)]
    band = Band(np.array([(90.0, 100), (110, 100)]), 8.0)
    propagator = BandPropagator(frames, lambda _: create_mask(50, 250), parts.__getitem__, 0, band, 1, {})
    (result,) = propagator.track_step(0, 1)
    assert result.mask.compute_bounding_box().centre == pytest.approx((expected_x, 100), abs=2)


def test_stroke_mattes_its_part_of_the_edge_on_every_frame(tmp_path):
    shot, settings = make_shot(7, speed=5), TrackSettings(quality="draft")
    for image, labels in zip(shot.images, shot.labels, strict=True):
        top_rows = slice(0, cv2.boundingRect(labels)[1] + 10)
        image[top_rows] = cv2.GaussianBlur(image, (0, 0), 3)[top_rows]
    clip, strokes = shot.write_sequence(tmp_path / "plate"), [Stroke(4, "ball", shot.get_stroke_points(3))]
    results = segment(clip, tmp_path / "out", strokes, settings=settings)
    clean_mattes = [read_grey(results.matte_path("ball", frame)) for frame in range(1, 8)]
    x, y, width, _ = cv2.boundingRect(shot.labels[3])
    points = np.array([(x + width / 2 + offset, y + 2) for offset in (-10, 10)]) / (192, 128)
    strokes.append(Stroke(4, "ball", points, 0.05, "soft_edge"))
    with Segmenter(clip, tmp_path / "out", settings=settings) as segmenter:
        preview = segmenter.preview(4, strokes)["ball"]
        segmenter.run(strokes)
    for frame, (clean, labels) in enumerate(zip(clean_mattes, shot.labels, strict=True), 1):
        matte = read_grey(results.matte_path("ball", frame))
        x, y, width, _ = cv2.boundingRect(labels)
        changed_ys, changed_xs = np.nonzero(matte != clean)
        assert np.abs(changed_xs - x - width / 2).max() < 24 and np.abs(changed_ys - y).max() < 16
        levels = np.iinfo(matte.dtype).max
        partial_counts = [np.count_nonzero(np.abs(entry / levels - 0.5) < 0.4) for entry in (matte, clean)]
        assert partial_counts[0] > partial_counts[1] + 40
        assert frame != 4 or np.abs(preview / np.iinfo(preview.dtype).max - matte / levels).max() < 0.003
