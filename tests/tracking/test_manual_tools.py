"""Paint, targets, shapes and mask keys, from prompts to mattes. The ground truth stands in for the tracks."""

import tracemalloc
from dataclasses import replace

import cv2
import numpy as np
import pytest
from synthetic import Shot, make_shot
from vidseg import EdgeSettings, InputError, MaskKey, Stroke, open_plate
from vidseg.core.hashing import compute_file_checksum, compute_hash
from vidseg.core.mask_logits import FrameMasks, MaskLogits
from vidseg.media.colour import convert_to_integer
from vidseg.media.image_files import write_grey, write_indexed
from vidseg.tracking.matte_writer import MatteComputer
from vidseg.tracking.prompt_loading import compute_prompt_hash, load_prompts
from vidseg.tracking.prompts import group_prompts_by_frame, pack_mask
from vidseg.tracking.unique_frames import UniqueFrames

SIZE = (128, 96)
SHOT = make_shot(frame_count=5, size=SIZE, object_count=2)
FRAMES = range(1, 6)
STROKES = [Stroke(1, name, SHOT.get_stroke_points(0, label)) for label, name in enumerate(("ball", "cup"), 1)]
BALL_X, BALL_Y = np.rint(np.multiply(SHOT.get_stroke_points(2, 1)[2], SIZE) - 0.5).astype(int)
BALL_CENTRE = [SHOT.get_stroke_points(2, 1)[2]]
BOTH_CENTRES = [*BALL_CENTRE, SHOT.get_stroke_points(2, 2)[2]]
RAMP = np.tile(np.arange(0, 256, 2, dtype=np.uint8), (SIZE[1], 1))
ALL_EDGE_SETTINGS = EdgeSettings("hair", grow=2, soften=3, reduce_chatter=1)


@pytest.fixture(scope="module")
def unique_frames(tmp_path_factory):
    with open_plate(SHOT.write_sequence(tmp_path_factory.mktemp("plate"))) as plate:
        yield UniqueFrames(plate)


@pytest.fixture
def create_computer(unique_frames):
    def create_matte_computer(strokes=(), masks=(), edges=None, independent=()):
        objects, prompts = load_prompts(unique_frames, [*STROKES, *strokes], masks, independent)
        prompts_by_frame = group_prompts_by_frame(prompts, unique_frames.box)
        return MatteComputer(unique_frames, objects, prompts_by_frame, edges or EdgeSettings())

    return create_matte_computer


@pytest.fixture
def write_mask(tmp_path):
    def write_image(pixels, write=write_grey):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.png"
        write(path, pixels)
        return path

    return write_image


def compute_mattes(computer, frame=3):
    masks_by_frame = {
        index: FrameMasks({label: MaskLogits.from_mask(labels == label) for label in (1, 2)})
        for index, labels in enumerate(SHOT.labels)
    }
    mattes = computer.compute_mattes(frame, masks_by_frame)
    return {index: convert_to_integer(matte, np.uint8) for index, matte in mattes.items()}


def find_changed_frames(first, second):
    return [
        frame
        for frame in FRAMES
        if first.compute_input_hash(frame, repr) != second.compute_input_hash(frame, repr)
    ]


def create_ball_mask(frame=3):
    return (SHOT.labels[frame - 1] == 1) * np.uint8(255)


@pytest.mark.parametrize("has_mask_key", [False, True])
@pytest.mark.parametrize("edges", [EdgeSettings(), ALL_EDGE_SETTINGS], ids=["clean", "all settings"])
@pytest.mark.parametrize(("name", "value"), [("ball", 255), ("background", 0)])
def test_paint_sets_only_the_covered_pixels_of_its_frame(
    create_computer, write_mask, name, value, edges, has_mask_key
):
    masks = [MaskKey(3, write_mask(create_ball_mask()), "ball")] if has_mask_key else []
    y = (BALL_Y + 0.5) / SIZE[1]
    paint = Stroke(3, name, [(-0.5, y), (1.5, y)], 2.25 / SIZE[0], "paint")
    original, painted = (create_computer(strokes, masks, edges) for strokes in ([], [paint]))
    coverage = np.zeros((SIZE[1], 1))
    coverage[BALL_Y - 2 : BALL_Y + 3, 0] = [0.75, 1, 1, 1, 0.75]
    matte, actual = compute_mattes(original)[1], compute_mattes(painted)[1]
    np.testing.assert_allclose(actual, matte * (1 - coverage) + value * coverage, atol=1.3)
    assert np.array_equal(actual[coverage[:, 0] == 0], matte[coverage[:, 0] == 0])
    assert (actual[BALL_Y] == value).all()
    assert np.array_equal(compute_mattes(painted, 4)[1], compute_mattes(original, 4)[1])
    assert find_changed_frames(original, painted) == [3]


def test_later_stroke_overrides_earlier_paint(create_computer):
    add, remove = (Stroke(3, name, BALL_CENTRE, 0.05, "paint") for name in ("ball", "background"))
    line = Stroke(3, "ball", BALL_CENTRE, 0.01)
    for strokes, expected in [
        ([add, remove], [0, 0]),
        ([remove, add], [255, 255]),
        ([line, remove], [0, 0]),
        ([remove, line], [255, 0]),
    ]:
        assert compute_mattes(create_computer(strokes))[1][BALL_Y, [BALL_X, BALL_X + 4]].tolist() == expected


@pytest.mark.parametrize(("independent", "expected_ball"), [((), 0), (("cup",), 255)])
def test_paint_takes_pixels_from_objects_that_may_not_overlap(create_computer, independent, expected_ball):
    paint = Stroke(3, "cup", BALL_CENTRE, 0.13, "paint")
    mattes = compute_mattes(create_computer([paint], independent=independent))
    assert (mattes[1][BALL_Y, BALL_X], mattes[2][BALL_Y, BALL_X]) == (expected_ball, 255)
    assert independent or (mattes[1].astype(int) + mattes[2]).max() == 255


@pytest.mark.parametrize("kind", ["line", "box", "paint"])
def test_background_stroke_with_target_changes_only_that_object(create_computer, kind):
    stroke = Stroke(3, "background", BOTH_CENTRES, 0.03, kind)
    original, cut_all, cut_cup = (
        compute_mattes(create_computer(strokes))
        for strokes in ([], [stroke], [replace(stroke, target="cup")])
    )
    assert np.array_equal(cut_cup[1], original[1]) and not np.array_equal(cut_all[1], original[1])
    assert np.array_equal(cut_cup[2], cut_all[2]) and not np.array_equal(cut_cup[2], original[2])


def test_hashes_depend_on_the_target_but_not_on_its_name(unique_frames):
    def compute_hashes(cup_name, target):
        cut = Stroke(3, "background", BOTH_CENTRES, target=target)
        strokes = [STROKES[0], replace(STROKES[1], object=cup_name), cut]
        objects, prompts = load_prompts(unique_frames, strokes, [], [])
        return compute_prompt_hash(strokes, [], objects), prompts[-1].input_hash

    assert compute_hashes("cup", "cup") == compute_hashes("mug", "mug")
    assert len({value for target in ("cup", "ball", None) for value in compute_hashes("cup", target)}) == 6


@pytest.mark.parametrize(("role", "value"), [("garbage", 0), ("holdout", 255)])
def test_shape_keeps_grey_levels_and_changes_only_its_frame(create_computer, write_mask, role, value):
    empty_path = write_mask(0 * RAMP)
    shapes = [
        MaskKey(frame, write_mask(RAMP) if frame == 3 else empty_path, "ball", role) for frame in FRAMES
    ]
    line = Stroke(3, "ball", BALL_CENTRE, 0.02)
    original, edited = (create_computer([line], masks, ALL_EDGE_SETTINGS) for masks in ([], shapes))
    before, after, coverage = compute_mattes(original), compute_mattes(edited), RAMP / 255
    np.testing.assert_allclose(after[1], before[1] * (1 - coverage) + value * coverage, atol=1)
    np.testing.assert_allclose(after[2], before[2] * (1 - coverage * (role == "holdout")), atol=1)
    assert np.array_equal(compute_mattes(edited, 4)[1], compute_mattes(original, 4)[1])
    assert find_changed_frames(original, edited) == [3]


def test_holdout_overrides_garbage_and_paint_overrides_both(create_computer, write_mask):
    path = write_mask(np.full_like(RAMP, 255))
    shapes = [MaskKey(3, path, "ball", role) for role in ("holdout", "garbage")]
    matte = compute_mattes(create_computer([Stroke(3, "background", BALL_CENTRE, 0.02, "paint")], shapes))[1]
    assert (matte[0, 0], matte[BALL_Y, BALL_X]) == (255, 0)


def test_shape_hash_depends_on_pixels_and_not_on_encoding(create_computer, write_mask):
    path = write_mask(RAMP)

    def compute_frame_hash(pixels):
        write_grey(path, pixels)
        return create_computer(masks=[MaskKey(3, path, "ball", "garbage")]).compute_input_hash(3, repr)

    assert compute_frame_hash(RAMP) == compute_frame_hash(RAMP * np.uint16(257)) != compute_frame_hash(~RAMP)


def test_paint_and_shapes_are_not_tracked(unique_frames, write_mask):
    shapes = [MaskKey(2, write_mask(RAMP), "ball", role) for role in ("garbage", "holdout")]
    strokes = [*STROKES, Stroke(3, "ball", BALL_CENTRE, kind="paint")]
    prompts = load_prompts(unique_frames, strokes, shapes, [])[1]
    assert [prompt.is_tracked for prompt in prompts] == [False, False, True, True, False]
    prompts_by_frame = group_prompts_by_frame(prompts, unique_frames.box)
    assert [entry.is_keyframe for entry in prompts_by_frame.values()] == [True, False, False]


def test_shapes_of_a_long_shot_are_not_held_in_memory(tmp_path, write_mask):
    noise = np.random.default_rng(0).integers(0, 256, (540, 960), np.uint8)
    clip = Shot([np.zeros((540, 960, 3), np.uint8)], [], []).write_sequence(tmp_path / "plate")
    shapes = [MaskKey(1, write_mask(noise), "ball", "garbage")] * 1000
    with open_plate(clip) as plate:
        tracemalloc.start()
        prompts = load_prompts(UniqueFrames(plate), STROKES, shapes, [])[1]
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert len(prompts) == 1002 and peak_bytes < 10 * noise.nbytes


@pytest.mark.parametrize("kind", ["line", "paint"])
@pytest.mark.parametrize(("stroke_count", "expected"), [(0, 0), (3, 255), (4, 255), (9, 255)])
def test_mask_key_overrides_the_strokes_drawn_before_it(
    create_computer, write_mask, kind, stroke_count, expected
):
    strokes = [Stroke(3, "background", BALL_CENTRE, 0.02, kind), Stroke(3, "ball", [(0, 0)], 0.02, kind)]
    key = MaskKey(3, write_mask(create_ball_mask()), "ball", stroke_count=stroke_count)
    matte = compute_mattes(create_computer(strokes, [key]))[1]
    assert matte[BALL_Y, BALL_X] == expected
    assert (matte[0, 0] > 127) == (stroke_count < 4)


def test_prompt_hash_includes_only_a_nonzero_stroke_count(unique_frames, write_mask):
    key = MaskKey(3, write_mask(create_ball_mask()), "ball")
    objects = load_prompts(unique_frames, STROKES, [key], [])[0]
    hashes = [compute_prompt_hash(STROKES, [replace(key, stroke_count=count)], objects) for count in range(4)]
    strokes = [replace(stroke, object=str(index)) for index, stroke in enumerate(STROKES, 1)]
    assert hashes[0] == compute_hash(strokes, [(3, compute_file_checksum(key.path), 1)])
    assert len(set(hashes)) == 3 and hashes[2] == hashes[3]


@pytest.mark.parametrize("visible_labels", [[2], []])
def test_indexed_mask_marks_the_objects_that_it_lacks_as_absent(unique_frames, write_mask, visible_labels):
    labels = SHOT.labels[2] * np.isin(SHOT.labels[2], visible_labels)
    keys = [
        MaskKey(1, write_mask(SHOT.labels[0], write_indexed)),
        MaskKey(3, write_mask(labels, write_indexed)),
    ]
    objects, prompts = load_prompts(unique_frames, [], keys, [])
    prompts_by_frame = group_prompts_by_frame(prompts, unique_frames.box)
    assert [entry.name for entry in objects] == ["object_1", "object_2"]
    assert prompts_by_frame[2].fully_specified == {1, 2}
    mattes = compute_mattes(MatteComputer(unique_frames, objects, prompts_by_frame, EdgeSettings()))
    assert [index for index, matte in mattes.items() if matte.any()] == visible_labels


def test_object_with_another_prompt_on_the_frame_is_not_absent(unique_frames, write_mask):
    keys = [MaskKey(frame, write_mask(SHOT.labels[0] & frame, write_indexed)) for frame in (1, 2)]
    prompts = load_prompts(unique_frames, [Stroke(2, "object_1", BALL_CENTRE)], keys, [])[1]
    assert [(prompt.frame_index, prompt.object_index) for prompt in prompts if prompt.is_implied] == [(0, 2)]


@pytest.mark.parametrize("edges", [EdgeSettings(), EdgeSettings("hair", reduce_chatter=1)])
def test_feathered_mask_key_keeps_its_alpha(create_computer, write_mask, edges):
    alpha = cv2.GaussianBlur(create_ball_mask(), (0, 0), 3)
    feathered, hard = (
        create_computer([], [MaskKey(3, write_mask(pixels), "ball")], edges, ("ball",))
        for pixels in (alpha, (alpha > 127) * np.uint8(255))
    )
    assert np.array_equal(compute_mattes(feathered)[1], alpha)
    assert 3 in find_changed_frames(hard, feathered)


def test_alpha_is_not_part_of_a_mask_prompts_hash(unique_frames, write_mask):
    """Version 1 stored this hash, and read every mask as binary."""
    alpha = cv2.GaussianBlur(create_ball_mask(), (0, 0), 3)
    (prompt,) = load_prompts(unique_frames, [], [MaskKey(3, write_mask(alpha))], [])[1]
    assert prompt.packed_alpha and prompt.input_hash == compute_hash(2, 1, False, pack_mask(alpha > 127))


def test_hair_refines_an_anti_aliased_mask_key(create_computer, write_mask):
    alpha = np.rint(SHOT.alphas[2][0] * 255).astype(np.uint8)
    masks = [MaskKey(3, write_mask(alpha), "ball")]
    clean, hair = (
        compute_mattes(create_computer([], masks, EdgeSettings(mode)))[1] for mode in ("clean", "hair")
    )
    assert np.array_equal(clean, alpha) and not np.array_equal(hair, alpha)


def test_invalid_targets_and_shapes_are_rejected(create_computer, write_mask, tmp_path):
    for strokes, masks, expected_message in [
        ([Stroke(3, "background", BALL_CENTRE, target="bal")], [], r"stroke 3 .* 'bal'.* \['ball', 'cup'\]"),
        ([], [MaskKey(3, write_mask(RAMP), "bal", "holdout")], r"holdout mask .* 'bal'.* \['ball', 'cup'\]"),
        ([], [MaskKey(3, write_mask(RAMP[::2]), "ball", "garbage")], "is 128x48"),
        ([], [MaskKey(3, tmp_path / "missing.png", "ball", "garbage")], "missing.png does not exist"),
        ([], [MaskKey(6, write_mask(RAMP), "ball", "garbage")], "from 1 to 5"),
    ]:
        with pytest.raises(InputError, match=expected_message):
            create_computer(strokes, masks)
