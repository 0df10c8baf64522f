"""Corrections are local, persistent and safe, and mattes depend only on the ordered strokes."""

import cv2
import numpy as np
import pytest
from synthetic import compute_iou, make_shot, read_matte
from vidseg import Cancelled, MaskKey, Segmenter, Stroke, TrackSettings, segment
from vidseg.media.image_files import write_grey

SETTINGS_BY_METHOD = {"learned": TrackSettings(quality="draft"), "classic": TrackSettings("classic")}
SIZE = (256, 160)


@pytest.fixture(params=SETTINGS_BY_METHOD)
def settings(request):
    return SETTINGS_BY_METHOD[request.param]


def read_mattes(results, frames, name="ball"):
    return np.array([read_matte(results.matte_path(name, frame)) for frame in frames])


def create_stroke(shot, frame, label=1, name="ball"):
    return Stroke(frame, name, shot.get_stroke_points(frame - 1, label))


def make_shot_with_part(frame_count):
    """Return a shot whose object carries a blue disc (label 2) of a twentieth of its area."""
    shot = make_shot(frame_count, SIZE, speed=3)
    for image, labels in zip(shot.images, shot.labels, strict=True):
        x, y, width, _ = cv2.boundingRect(labels)
        disc = cv2.circle(np.zeros_like(labels), (x + width // 2, y - 6), 8, 1, -1) > 0
        image[disc], labels[disc] = (20, 30, 240), 2
    return shot


def write_key(path, mask, frame=1):
    write_grey(path, mask * np.uint8(255))
    return MaskKey(frame, path, "ball")


@pytest.mark.parametrize("is_addition", [True, False])
def test_small_correction_lasts_for_whole_shot_and_changes_nothing_else(tmp_path, settings, is_addition):
    shot, frames = make_shot_with_part(15), range(2, 16)
    clip, labels = shot.write_sequence(tmp_path / "plate"), np.array(shot.labels[1:])
    keys = [write_key(tmp_path / "key.png", shot.labels[0] == 1 if is_addition else shot.labels[0] > 0)]
    original = read_mattes(segment(clip, tmp_path / "out", masks=keys, settings=settings), frames)
    assert ((original > 127) == is_addition)[labels == 2].mean() < 0.3
    stroke = create_stroke(shot, 8, 2, "ball" if is_addition else "background")
    corrected = read_mattes(segment(clip, tmp_path / "out", [stroke], keys, settings=settings), frames)
    for original_matte, matte, frame_labels in zip(original, corrected, labels, strict=True):
        assert ((matte > 127) == is_addition)[frame_labels == 2].mean() > 0.75
        is_distant = cv2.distanceTransform((frame_labels != 2).view(np.uint8), cv2.DIST_L2, 3) > 16
        assert cv2.absdiff(matte, original_matte)[is_distant].max() < 64
    restored = read_mattes(segment(clip, tmp_path / "out", masks=keys, settings=settings), frames)
    assert np.array_equal(restored, original)


def test_mattes_are_independent_of_ranges_previews_cancellation_and_erased_strokes(tmp_path):
    settings = SETTINGS_BY_METHOD["learned"]
    shot, frames = make_shot_with_part(12), range(1, 13)
    clip = shot.write_sequence(tmp_path / "plate")
    keys, strokes = [write_key(tmp_path / "key.png", shot.labels[0] == 1)], [create_stroke(shot, 7, 2)]
    expected = read_mattes(segment(clip, tmp_path / "fresh", strokes, keys, settings=settings), frames)

    def cancel_at_frame_10(event):
        if event.frame == 10:
            raise Cancelled

    with Segmenter(clip, tmp_path / "out", settings=settings) as segmenter:
        assert np.array_equal(segmenter.preview(7, strokes, keys)["ball"], expected[6])
        assert not list((tmp_path / "out").glob(".vidseg/tracks/*"))
        segmenter.run([create_stroke(shot, 3, 1, "background"), *strokes], keys, frames=range(3, 4))
        segmenter.run(strokes, keys, frames=range(6, 9))
        with pytest.raises(Cancelled):
            segmenter.run(strokes, keys, progress=cancel_at_frame_10)
    results = segment(clip, tmp_path / "out", strokes, keys, settings=settings)
    assert np.array_equal(read_mattes(results, frames), expected)


def test_deleting_earlier_object_neither_changes_nor_tracks_later_one(tmp_path):
    settings = SETTINGS_BY_METHOD["classic"]
    shot, frames = make_shot(5, SIZE, object_count=2), range(1, 6)
    clip = shot.write_sequence(tmp_path / "plate")
    strokes = [create_stroke(shot, 1, 2, "egg"), create_stroke(shot, 3)]
    expected = read_mattes(segment(clip, tmp_path / "out", strokes, settings=settings), frames)
    track_files = set((tmp_path / "out/.vidseg/tracks").rglob("*"))
    results = segment(clip, tmp_path / "out", strokes[1:], settings=settings, overwrite=True)
    assert np.array_equal(read_mattes(results, frames), expected)
    assert set((tmp_path / "out/.vidseg/tracks").rglob("*")) == track_files


def test_strokes_that_mattes_already_satisfy_start_no_propagation(tmp_path):
    shot, settings = make_shot(10, SIZE), SETTINGS_BY_METHOD["classic"]
    clip, strokes = shot.write_sequence(tmp_path / "plate"), [create_stroke(shot, f) for f in range(1, 11)]
    segment(clip, tmp_path / "out", strokes, settings=settings)
    assert len(list((tmp_path / "out/.vidseg/tracks").glob("*/[0-9]*.npz"))) == 10


def test_removal_stops_at_earlier_stroke_that_it_would_contradict(tmp_path):
    shot, settings = make_shot(9, SIZE, object_count=2), SETTINGS_BY_METHOD["learned"]
    clip = shot.write_sequence(tmp_path / "plate")
    strokes = [create_stroke(shot, 1), create_stroke(shot, 4, 2), create_stroke(shot, 8, 2, "background")]
    mattes = read_mattes(segment(clip, tmp_path / "out", strokes, settings=settings), range(1, 10)) > 127
    has_second = [matte[labels == 2].mean() > 0.5 for matte, labels in zip(mattes, shot.labels, strict=True)]
    assert has_second == [True] * 4 + [False] * 5


@pytest.mark.parametrize("prompt_type", ["stroke", "mask"])
def test_identical_images_have_identical_mattes(tmp_path, settings, prompt_type):
    shot = make_shot(4, SIZE, speed=4)
    indices = [0, 0, 0, 1, 2, 2, 2, 3]
    keys = [write_key(tmp_path / "key.png", shot.labels[0] > 0)] if prompt_type == "mask" else []
    strokes = [] if keys else [create_stroke(shot, 1)]
    shot.images = [shot.images[index] for index in indices]
    results = segment(
        shot.write_sequence(tmp_path / "plate"), tmp_path / "out", strokes, keys, settings=settings
    )
    for matte, index in zip(mattes := read_mattes(results, range(1, 9)), indices, strict=True):
        assert np.array_equal(matte, mattes[indices.index(index)])
        assert compute_iou(matte > 127, shot.labels[index] > 0) > 0.85
