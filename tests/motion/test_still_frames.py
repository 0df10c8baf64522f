import cv2
import numpy as np
import pytest
from synthetic import make_shot
from vidseg.motion.still_frames import is_still


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("noise", [0, 1, 3])
def test_grain_is_still_and_slow_motion_is_not(seed, noise):
    assert is_still(*make_shot(2, seed=seed, speed=0, pan=0, noise=noise).images)
    assert not is_still(*make_shot(2, seed=seed, speed=0.5, pan=0, noise=noise).images)


def test_change_of_few_pixels_is_not_still():
    first, second = make_shot(2, speed=0, pan=0, noise=2).images
    cv2.circle(second, (20, 20), 2, (255, 255, 255), -1)
    assert not is_still(first, second)
    assert not is_still(first, np.uint8(first * 0.8))


@pytest.mark.parametrize("seed", range(4))
def test_grain_is_still_if_half_of_image_is_clipped(seed):
    first, second = make_shot(2, seed=seed, speed=0, pan=0, noise=3).images
    first[:64] = second[:64] = 255
    assert is_still(first, second)
