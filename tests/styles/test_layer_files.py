"""The files of a stylized layer: removal of outdated ones, forced runs, EXR windows and stored hashes."""

import numpy as np
import OpenImageIO as oiio
import pytest
from synthetic import make_shot
from vidseg import Cartoon, InputError, Painterly, stylize
from vidseg.media.colour import decode_srgb
from vidseg.media.image_decoders import PixelWindow
from vidseg.media.image_files import write_exr
from vidseg.regions import scene
from vidseg.styles import cartoon

SHOT = make_shot(frame_count=3, size=(96, 64))
DISPLAY_WINDOW = PixelWindow(0, 0, 80, 56)
DATA_WINDOWS = {
    "overscan": [PixelWindow(-12, -2, 96, 64)] * 2,
    "moving": [PixelWindow(4, 6, 60, 44), PixelWindow(-6, 2, 90, 50)],
}


@pytest.fixture
def clip(tmp_path):
    return SHOT.write_sequence(tmp_path / "plate")


def list_layer_files(results):
    return sorted(path.name for path in results.root.glob("[!.]*/*"))


def test_new_settings_remove_outdated_ink_and_strokes_of_the_written_frames(clip, tmp_path):
    results = stylize(clip, tmp_path / "out", "painterly", ink=True, ids=True, vectors=True)
    all_files = list_layer_files(results)
    stylize(clip, results, "painterly")
    assert list_layer_files(results) == all_files
    stylize(clip, results, Painterly(seed=1), frames=range(1, 3))
    assert list_layer_files(results) == [
        name for name in all_files if name.startswith("painterly.") or ".0003." in name
    ]


def test_float_source_replaces_the_png_frames(clip, tmp_path):
    results = stylize(clip, tmp_path / "out", "cartoon", frames=range(1, 2))
    write_exr(tmp_path / "float.0001.exr", decode_srgb(SHOT.images[0] / np.float32(255)))
    stylize(tmp_path / "float.0001.exr", results, "cartoon", overwrite=True)
    assert list_layer_files(results) == ["cartoon.0001.exr"]


@pytest.mark.parametrize(
    ("module", "constant", "value"),
    [(cartoon, "BORDER_SIGMA_PIXELS", 3.0), (scene, "MIN_COMPONENT_FRACTION", 30)],
)
def test_changed_algorithm_applies_only_when_forced(tmp_path, monkeypatch, module, constant, value):
    clip = SHOT.write_sequence(tmp_path / "plate", first_frame=23)  # Frame 24 has a cached state.

    def read_last_frame(directory, **options):
        results = stylize(clip, tmp_path / directory, "cartoon", **options)
        return results.layer_path("cartoon", 25).read_bytes()

    original = read_last_frame("out")
    monkeypatch.setattr(module, constant, value)
    assert read_last_frame("out") == original
    assert read_last_frame("out", force=True, frames=range(25, 26)) == read_last_frame("fresh") != original


def test_forced_run_keeps_a_modified_frame_in_another_directory(clip, tmp_path):
    results = stylize(clip, tmp_path / "out", "cartoon")
    path = results.layer_path("cartoon", 2)
    expected = path.read_bytes()
    for content in (b"first edit", b"second edit"):
        path.write_bytes(content)
        with pytest.raises(InputError, match=path.name):
            stylize(clip, results, "cartoon")
        stylize(clip, results, "cartoon", force=True)
        assert path.read_bytes() == expected
    kept_paths = results.root.glob(f"replaced/*/{path.name}")
    assert {kept_path.read_bytes() for kept_path in kept_paths} == {b"first edit", b"second edit"}


@pytest.mark.parametrize("case", DATA_WINDOWS)
def test_exr_frames_keep_their_windows(tmp_path, case):
    """A bright square lies at (30, 20) to (50, 40) of the display window."""
    for frame, window in enumerate(DATA_WINDOWS[case], 1):
        pixels = np.full((window.height, window.width, 3), 0.05, np.float32)
        pixels[20 - window.y : 40 - window.y, 30 - window.x : 50 - window.x] = 0.9
        write_exr(tmp_path / f"plate.{frame}.exr", pixels, windows=(window, DISPLAY_WINDOW))
    results = stylize(tmp_path / "plate.1.exr", tmp_path / "out", Cartoon(ink=0))
    for frame, window in enumerate(DATA_WINDOWS[case], 1):
        image = oiio.ImageBuf(str(results.layer_path("cartoon", frame, ".exr")))
        spec = image.spec()
        assert (spec.x, spec.y, spec.width, spec.height) == window
        assert (spec.full_x, spec.full_y, spec.full_width, spec.full_height) == DISPLAY_WINDOW
        ys, xs = np.nonzero(image.get_pixels()[..., 0] > 0.45)
        assert (xs.mean() + spec.x, ys.mean() + spec.y) == pytest.approx((39.5, 29.5), abs=0.5)
