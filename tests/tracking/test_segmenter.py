"""Both tracking methods on synthetic shots with ground truth."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
from synthetic import Shot, compute_iou, make_shot, read_matte
from vidseg import (
    Cancelled,
    EdgeSettings,
    InputError,
    MaskKey,
    ModelMissingError,
    Resources,
    Segmenter,
    Stroke,
    TrackSettings,
    segment,
)
from vidseg.media.image_files import read_indexed, write_grey, write_indexed

SETTINGS_BY_METHOD = {"learned": TrackSettings(quality="draft"), "classic": TrackSettings("classic")}


@pytest.fixture(params=SETTINGS_BY_METHOD)
def settings(request):
    return SETTINGS_BY_METHOD[request.param]


def segment_shot(directory, shot, strokes=(), masks=(), output_name="out", **options):
    """Write `shot` into `directory` and segment it, by default with the learned method."""
    options.setdefault("settings", SETTINGS_BY_METHOD["learned"])
    return segment(
        shot.write_sequence(directory / "plate"), directory / output_name, strokes, masks, **options
    )


def write_mask_key(directory, shot, frame_index=0):
    """Write the ground truth of one frame into `directory`, and return it as a mask key."""
    path = directory / f"key{frame_index}.png"
    write_indexed(path, shot.labels[frame_index])
    return MaskKey(frame_index + 1, path)


def compute_frame_ious(results, shot, label=1, object_index=None):
    """Return each frame's IoU of the ground truth `label` and `object_index`, which defaults to `label`."""
    return [
        compute_iou(
            read_indexed(results.labels_path(frame)) == (object_index or label), expected_labels == label
        )
        for frame, expected_labels in enumerate(shot.labels, 1)
    ]


def read_matte_files(results, object_name="ball"):
    return {path.name: path.read_bytes() for path in results.matte_path(object_name, 0).parent.iterdir()}


def read_solved_ranges(results):
    return results.read()["progress"]["segment"]["solved"]


@pytest.mark.parametrize("frame_index", [0, 5, 11])
def test_single_stroke_on_any_frame_segments_all_frames(tmp_path, settings, frame_index):
    shot = make_shot(speed=3)
    strokes = [Stroke(frame_index + 1, "ball", shot.get_stroke_points(frame_index))]
    results = segment_shot(tmp_path, shot, strokes, settings=settings)
    assert min(compute_frame_ious(results, shot)) > 0.88
    assert read_solved_ranges(results) == [[1, 12]]


@pytest.mark.parametrize("quality", ["standard", "best"])
def test_higher_qualities_track_accurately(tmp_path, quality):
    shot = make_shot(frame_count=4, speed=5)
    masks = [write_mask_key(tmp_path, shot)]
    results = segment_shot(tmp_path, shot, masks=masks, settings=TrackSettings(quality=quality))
    assert min(compute_frame_ious(results, shot)) > 0.94


@pytest.mark.parametrize("kind", ["click", "box", "lasso"])
def test_each_stroke_kind_segments_single_frame(tmp_path, settings, kind):
    shot = make_shot(frame_count=1)
    x, y, width, height = cv2.boundingRect(shot.labels[0])
    corners = np.array(
        [(x - 6, y - 6), (x + width + 6, y - 6), (x + width + 6, y + height + 6), (x - 6, y + height + 6)]
    )
    stroke = (
        Stroke(1, "ball", [shot.get_stroke_points()[2]])
        if kind == "click"
        else Stroke(1, "ball", corners / (192, 128), kind=kind)
    )
    results = segment_shot(tmp_path, shot, [stroke], settings=settings)
    assert compute_frame_ious(results, shot)[0] > 0.85


def test_objects_prompted_on_different_frames_are_tracked_without_overlap(tmp_path, settings):
    shot = make_shot(frame_count=8, size=(256, 192), object_count=3)
    strokes = [
        Stroke(frame_index + 1, f"{label}", shot.get_stroke_points(frame_index, label))
        for label, frame_index in ((1, 0), (2, 1), (3, 7))
    ]
    results = segment_shot(tmp_path, shot, strokes, settings=settings)
    assert all(min(compute_frame_ious(results, shot, label)) > 0.8 for label in (1, 2, 3))
    assert sum(read_matte(results.matte_path(name, 4)).astype(int) for name in "123").max() == 255


def test_indexed_mask_preserves_object_indices_and_pixels(tmp_path):
    shot = make_shot(frame_count=3, object_count=2)
    labels = np.uint8([0, 7, 3])[shot.labels[1]]
    write_indexed(tmp_path / "key.png", labels)
    results = segment_shot(tmp_path, shot, masks=[MaskKey(2, tmp_path / "key.png")])
    assert [(entry.index, entry.name) for entry in results.objects()] == [(3, "object_3"), (7, "object_7")]
    assert np.array_equal(read_indexed(results.labels_path(2)), labels)
    assert min(compute_frame_ious(results, shot, 1, object_index=7)) > 0.88


def test_object_is_redetected_after_twenty_frame_occlusion(tmp_path, settings):
    shot = make_shot(frame_count=32, hidden_indices=range(6, 26))
    results = segment_shot(tmp_path, shot, masks=[write_mask_key(tmp_path, shot)], settings=settings)
    assert min(compute_frame_ious(results, shot)) > 0.85


def test_cutaway_is_treated_as_occlusion(tmp_path, settings):
    shot, cutaway = make_shot(frame_count=14), make_shot(frame_count=4, seed=9, hidden_indices=range(4))
    shot.images[5:9] = [np.ascontiguousarray(image[..., ::-1]) for image in cutaway.images]
    shot.labels[5:9] = cutaway.labels
    results = segment_shot(tmp_path, shot, masks=[write_mask_key(tmp_path, shot)], settings=settings)
    assert min(compute_frame_ious(results, shot)) > 0.85


def test_track_does_not_switch_to_object_of_same_colour(tmp_path, settings, monkeypatch):
    monkeypatch.setattr("synthetic.COLOURS", [(225, 70, 50)])
    shot = make_shot(frame_count=20, object_count=2, speed=4)
    results = segment_shot(tmp_path, shot, [Stroke(1, "ball", shot.get_stroke_points())], settings=settings)
    assert min(compute_frame_ious(results, shot)) > 0.8


def test_stroked_pixels_are_hard_constraints(tmp_path, settings):
    shot = make_shot(frame_count=5)
    object_x, object_y = shot.get_stroke_points(3)[2]
    background_point = (0.9, 0.1)
    strokes = [
        Stroke(1, "ball", shot.get_stroke_points()),
        Stroke(4, "Background", [(object_x, object_y)], 0.02),
        Stroke(4, "ball", [background_point], 0.02),
    ]
    matte = read_matte(segment_shot(tmp_path, shot, strokes, settings=settings).matte_path("ball", 4))
    assert (matte[int(object_y * 128), int(object_x * 192)], matte[12, 172]) == (0, 255)


def test_correction_stroke_extends_tracked_matte_instead_of_replacing_it(tmp_path, settings):
    shot = make_shot(frame_count=6, object_count=2)
    initial_stroke = Stroke(1, "both", shot.get_stroke_points())
    correction_stroke = Stroke(5, "both", shot.get_stroke_points(4, label=2)[1:4])
    segment_shot(tmp_path, shot, [initial_stroke], settings=settings)
    results = segment_shot(tmp_path, shot, [initial_stroke, correction_stroke], settings=settings)
    foreground = read_indexed(results.labels_path(5)) == 1
    assert foreground[shot.labels[4] == 1].mean() > 0.9
    assert foreground[shot.labels[4] == 2].mean() > 0.6
    assert foreground[shot.labels[4] == 0].mean() < 0.03


def test_correction_rewrites_only_nearby_frames_and_its_removal_restores_them(tmp_path):
    shot = make_shot(frame_count=40)
    initial_key, correction_key = write_mask_key(tmp_path, shot), write_mask_key(tmp_path, shot, 25)
    original_files = read_matte_files(segment_shot(tmp_path, shot, masks=[initial_key]), "object_1")
    written_frames = set()
    segment_shot(
        tmp_path,
        shot,
        masks=[initial_key, correction_key],
        progress=lambda event: written_frames.add(event.frame),
    )
    assert 26 in written_frames
    assert 1 < len(written_frames) < 24
    assert read_matte_files(segment_shot(tmp_path, shot, masks=[initial_key]), "object_1") == original_files


def test_results_are_independent_of_frame_ranges_and_cancellation(tmp_path, settings):
    shot = make_shot(frame_count=24, speed=3)
    strokes = [Stroke(9, "ball", shot.get_stroke_points(8))]

    def cancel_at_frame_20(event):
        if event.frame == 20:
            raise Cancelled

    partial_results = segment_shot(tmp_path, shot, strokes, settings=settings, frames=range(11, 14))
    assert read_solved_ranges(partial_results) == [[11, 13]]
    assert len(read_matte_files(partial_results)) == 3
    with pytest.raises(Cancelled):
        segment_shot(tmp_path, shot, strokes, settings=settings, progress=cancel_at_frame_20)
    resumed_results = segment_shot(tmp_path, shot, strokes, settings=settings)
    expected_results = segment_shot(tmp_path, shot, strokes, settings=settings, output_name="uninterrupted")
    assert read_matte_files(resumed_results) == read_matte_files(expected_results)


def test_locked_frames_are_unchanged_until_unlocked(tmp_path):
    shot = make_shot(frame_count=4)
    strokes, grown_edges = [Stroke(1, "ball", shot.get_stroke_points())], EdgeSettings(grow=3)
    original_files = read_matte_files(segment_shot(tmp_path, shot, strokes))
    locked_files = read_matte_files(segment_shot(tmp_path, shot, strokes, edges=grown_edges, locked={2, 3}))
    unchanged_names = [name for name in sorted(original_files) if original_files[name] == locked_files[name]]
    assert unchanged_names == ["ball.0002.png", "ball.0003.png"]
    assert read_matte_files(segment_shot(tmp_path, shot, strokes, edges=grown_edges)) == locked_files
    unlocked_files = read_matte_files(
        segment_shot(tmp_path, shot, strokes, edges=grown_edges, unlocked={2, 3})
    )
    assert not original_files.items() & unlocked_files.items()


def test_changing_edge_settings_and_object_name_does_not_load_model(tmp_path):
    shot, stroke = make_shot(frame_count=3), Stroke(1, "ball", make_shot(frame_count=1).get_stroke_points())
    offline_resources = Resources(model_folder=tmp_path / "none", download=False)
    with pytest.raises(ModelMissingError, match="--method classic"):
        segment_shot(tmp_path, shot, [stroke], resources=offline_resources)
    assert not (tmp_path / "out" / "shot.json").exists()
    segment_shot(tmp_path, shot, [stroke])
    renamed_stroke = replace(stroke, object="egg")
    results = segment_shot(
        tmp_path,
        shot,
        [renamed_stroke],
        edges=EdgeSettings("hair"),
        resources=offline_resources,
        overwrite=True,
    )
    assert [path.name for path in (results.root / "mattes").iterdir()] == ["egg"]
    assert min(compute_frame_ious(results, shot)) > 0.88


def test_independent_object_overlaps_other_objects(tmp_path):
    shot = make_shot(frame_count=2)
    write_grey(tmp_path / "key.png", shot.labels[0] * np.uint8(255))
    masks = [MaskKey(1, tmp_path / "key.png", name) for name in ("person", "face")]
    settings = TrackSettings(quality="draft", independent=("face",))
    results = segment_shot(tmp_path, shot, masks=masks, settings=settings)
    for name in ("person", "face"):
        assert compute_iou(read_matte(results.matte_path(name, 2)) > 127, shot.labels[1] == 1) > 0.9


def test_preview_writes_no_mattes_and_matches_run(tmp_path, settings):
    shot = make_shot(frame_count=3)
    strokes = [Stroke(2, "ball", shot.get_stroke_points(1))]
    with Segmenter(shot.write_sequence(tmp_path / "plate"), tmp_path / "out", settings=settings) as segmenter:
        preview_matte = segmenter.preview(2, strokes)["ball"]
        assert not (tmp_path / "out" / "mattes").exists()
        written_matte = read_matte(segmenter.run(strokes).matte_path("ball", 2))
    assert compute_iou(preview_matte > 127, written_matte > 127) > 0.95


def test_trajectory_likelihood_is_high_on_object_and_low_on_background(tmp_path):
    shot = make_shot(frame_count=6, speed=4)
    clip = shot.write_sequence(tmp_path / "plate")
    with Segmenter(clip, tmp_path / "out", settings=SETTINGS_BY_METHOD["classic"]) as segmenter:
        points, likelihoods = segmenter.trajectories(2, [Stroke(1, "ball", shot.get_stroke_points())])
    xs, ys = (points * (192, 128)).astype(int).clip(0, (191, 127)).T
    is_on_object = shot.labels[1][ys, xs] == 1
    assert likelihoods["ball"][is_on_object].mean() > 0.5
    assert likelihoods["ball"][~is_on_object].mean() < 0.15


def test_static_shot_is_stable_across_chunk_boundaries(tmp_path, settings):
    single_frame_shot = make_shot(frame_count=1)
    shot = Shot(single_frame_shot.images * 30, single_frame_shot.labels * 30, [])
    results = segment_shot(tmp_path, shot, masks=[write_mask_key(tmp_path, shot)], settings=settings)
    masks = [read_indexed(results.labels_path(frame)) > 0 for frame in range(1, 31)]
    assert min(map(compute_iou, masks, masks[1:])) > 0.97


@pytest.mark.parametrize(
    ("strokes", "mask", "expected_message"),
    [
        ([Stroke(9, "ball", [(0.5, 0.5)])], None, "outside the shot"),
        ([Stroke(1, "ball", [(1.5, 0.5)])], None, "outside the image"),
        ([Stroke(1, "background", [(0.5, 0.5)])], None, "no stroke is on an object"),
        ([], np.eye(10, dtype=np.uint8) * 255, "10x10"),
        ([], np.zeros((128, 192), np.uint8), "is empty"),
    ],
)
def test_invalid_input_is_rejected_and_preserves_results(tmp_path, strokes, mask, expected_message):
    shot = make_shot(frame_count=2)
    valid_strokes = [Stroke(1, "ball", shot.get_stroke_points())]
    results = segment_shot(tmp_path, shot, valid_strokes, settings=SETTINGS_BY_METHOD["classic"])
    original_files, original_manifest = read_matte_files(results), json.dumps(results.read())
    if mask is not None:
        write_grey(tmp_path / "key.png", mask)
    with pytest.raises(InputError, match=expected_message):
        segment_shot(tmp_path, shot, strokes, [] if mask is None else [MaskKey(1, tmp_path / "key.png")])
    assert read_matte_files(results) == original_files
    assert json.dumps(results.read()) == original_manifest


def test_cuda_is_rejected_without_gpu_and_matches_cpu_with_gpu(tmp_path, settings):
    shot = make_shot(frame_count=5)
    masks = [write_mask_key(tmp_path, shot)]
    try:
        gpu_results = segment_shot(
            tmp_path, shot, masks=masks, settings=settings, resources=Resources("cuda"), output_name="gpu"
        )
    except InputError as error:
        assert "cuda" in str(error) and "cpu" in str(error)
        pytest.skip(f"CUDA was correctly rejected, so there is no GPU result to compare: {error}")
    cpu_results = segment_shot(tmp_path, shot, masks=masks, settings=settings, resources=Resources("cpu"))
    cpu_mask, gpu_mask = (read_indexed(results.labels_path(5)) > 0 for results in (cpu_results, gpu_results))
    assert compute_iou(cpu_mask, gpu_mask) > 0.97
