import cv2
import numpy as np
import pytest
from synthetic import create_texture
from vidseg import EdgeSettings
from vidseg.core.mask_logits import Constraints, FrameMasks
from vidseg.matte.refiner import MatteRefiner

SIZE = (320, 240)
YS, XS = np.mgrid[:240, :320].astype(np.float32)
TEXTURE = create_texture(np.random.default_rng(0), SIZE, (210, 120, 90))
BACKGROUND = create_texture(np.random.default_rng(1), SIZE, (50, 90, 110))


def render_capsule(x, y, radius, length=0, angle=0):
    """Return the alpha and the colour of a capsule that extends from (x, y) in the direction `angle`."""
    cos, sin = float(np.cos(angle)), float(np.sin(angle))
    along, across = (XS - x) * cos + (YS - y) * sin, (YS - y) * cos - (XS - x) * sin
    alpha = (radius + 0.5 - np.hypot(along - along.clip(0, length), across)).clip(0, 1)
    return alpha, cv2.remap(TEXTURE, along + 100, across + 120, cv2.INTER_LINEAR)


SCENES = {
    "translation": lambda time: [render_capsule(160 + 24 * time, 120 + 10 * time, 40)],
    "fast small ball": lambda time: [render_capsule(160 + 70 * time, 120 - 20 * time, 12)],
    "leaving the image": lambda time: [render_capsule(300 + 16 * time, 120, 40)],
    "swinging limb": lambda time: [
        render_capsule(110, 120, 10, 130, 0.17 * time),
        render_capsule(100, 120, 50),
    ],
}


def render_scene(scene, time):
    alpha, image = np.zeros_like(XS), BACKGROUND.copy()
    for part_alpha, colour in scene(time):
        alpha, image = np.maximum(alpha, part_alpha), image + part_alpha[..., None] * (colour - image)
    return alpha, image.clip(0, 255).astype(np.uint8)


def compute_blurred_alpha(scene, shutter_angle, frames=(-1, 0, 1)):
    views = {frame: render_scene(scene, frame) for frame in frames}

    def get_constraints(frame):
        matte = np.rint(views[frame][0] * 255).astype(np.uint8)
        return Constraints({1: (matte > 127).astype(np.int8)}, frozenset({1}), {1: matte})

    refiner = MatteRefiner(
        lambda frame: views[frame][1],
        get_constraints,
        frozenset(),
        EdgeSettings(motion_blur=shutter_angle),
    )
    return refiner.compute_mattes(0, dict.fromkeys(frames, FrameMasks()))[1] / 255


def measure_error_ratio(alpha, scene, shutter_angle):
    """Return the error of `alpha` against the exact blur, relative to that of the sharp alpha."""
    times = ((np.arange(48) + 0.5) / 48 - 0.5) * shutter_angle / 360
    expected = np.mean([np.max([part[0] for part in scene(time)], 0) for time in times.tolist()], 0)
    return np.abs(alpha - expected).sum() / np.abs(render_scene(scene, 0)[0] - expected).sum()


@pytest.mark.parametrize("shutter_angle", [180, 360])
@pytest.mark.parametrize("name", SCENES)
def test_blur_matches_mean_over_shutter_interval(name, shutter_angle):
    alpha = compute_blurred_alpha(SCENES[name], shutter_angle)
    assert measure_error_ratio(alpha, SCENES[name], shutter_angle) < 0.15


def test_first_frame_is_blurred_in_both_directions():
    scene = SCENES["translation"]
    assert measure_error_ratio(compute_blurred_alpha(scene, 180, frames=(0, 1)), scene, 180) < 0.15


def test_still_body_of_a_moving_limb_stays_sharp():
    blurred, sharp = (compute_blurred_alpha(SCENES["swinging limb"], angle) for angle in (360, 0))
    assert np.abs(blurred - sharp)[:, :120].max() < 0.15


def test_position_after_a_cut_is_ignored():
    def scene(time):
        return [render_capsule(60, 60, 20, 60, 1)] if time == 1 else SCENES["translation"](time)

    assert measure_error_ratio(compute_blurred_alpha(scene, 180), scene, 180) < 0.15
