import numpy as np
import pytest
from media.sample_files import write_image
from vidseg import InputError
from vidseg.media.image_files import write_grey, write_indexed, write_rgb
from vidseg.media.shape_images import find_shape_paths, open_shape_image

LEVELS = np.uint8([0, 20, 100, 200]).repeat(24) * np.ones((64, 1), np.uint8)


@pytest.mark.parametrize("kind", ["grey", "16-bit", "red", "alpha", "opaque alpha", "exr", "labels"])
def test_coverage_is_not_normalized(tmp_path, kind):
    path, zeros = tmp_path / ("shape.exr" if kind == "exr" else "shape.png"), 0 * LEVELS
    writers = {
        "grey": lambda: write_grey(path, LEVELS),
        "16-bit": lambda: write_grey(path, LEVELS * np.uint16(257)),
        "red": lambda: write_rgb(path, np.dstack([LEVELS, zeros, zeros])),
        "alpha": lambda: write_rgb(path, np.dstack([zeros, zeros, zeros, LEVELS])),
        "opaque alpha": lambda: write_rgb(path, np.dstack([LEVELS, LEVELS, LEVELS, ~zeros])),
        "exr": lambda: write_image(path, "float", pixels=LEVELS / np.float32(255)),
        "labels": lambda: write_indexed(path, LEVELS // 20),
    }
    writers[kind]()
    expected = (LEVELS > 0) * 255 if kind == "labels" else LEVELS
    assert np.array_equal(open_shape_image(path, (96, 64)).read_coverage(), expected)


def test_sequence_applies_to_its_own_frames_and_still_to_all(tmp_path):
    for name in ("still.png", "shape.-001.png", "shape.0000.png", "shape.0001.png", "shape.mov"):
        (tmp_path / name).touch()
    assert find_shape_paths(tmp_path / "shape.####.png", range(-3, 1)) == {
        -1: tmp_path / "shape.-001.png",
        0: tmp_path / "shape.0000.png",
    }
    assert find_shape_paths(tmp_path / "still.png", range(7, 9)) == dict.fromkeys(
        (7, 8), tmp_path / "still.png"
    )
    with pytest.raises(InputError, match=r"has frames -1 to 1: .* from 1001 to 1004"):
        find_shape_paths(tmp_path / "shape.0001.png", range(1001, 1005))
    with pytest.raises(InputError, match="is not an image"):
        find_shape_paths(tmp_path / "shape.mov", range(1, 5))
