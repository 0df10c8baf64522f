"""The engine reads the pixels that Blender reads, and Blender reads a cut-out as it reads the plate."""

import importlib.util
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import cv2
import numpy as np
import pytest
from media import blender_process
from media.sample_files import create_image, segment_box, write_image, write_movie
from vidseg import export, open_plate
from vidseg.media.colour import ColourSpace, convert_to_float, encode_srgb
from vidseg.media.colour_tags import ACES_CHROMATICITIES
from vidseg.media.image_files import read_grey

pytestmark = pytest.mark.skipif(
    not importlib.util.find_spec("bpy"), reason="needs bpy, which exists for Python 3.13 only"
)

# The largest errors, in 8-bit sRGB levels.
DECODING_TOLERANCE = 0.6
RGBA_TOLERANCE = 1.0
# The mean and the maximum. Ten-bit PQ and log have a third of the precision of sRGB.
PRORES_TOLERANCES = {"sdr": (0.5, 4.0), "hdr": (1.5, 24.0)}
FLARE = 0.1
MIN_OPAQUE_ALPHA = 0.9997  # Blender decodes the largest 12-bit alpha of ProRes as 65520 / 65535.


@dataclass
class Footage:
    """`writer` is "ffmpeg", "oiio" or "blender". `colorspace` is the one that the user assigns."""

    writer: str
    arguments: tuple
    options: dict
    colorspace: str | None = None
    tolerance: float = DECODING_TOLERANCE


def describe_movie(*arguments, colorspace=None, **options):
    return Footage("ffmpeg", arguments, options, colorspace)


def describe_image(*arguments, colorspace=None, **options):
    return Footage("oiio", arguments, options, colorspace)


def describe_render(tolerance=DECODING_TOLERANCE, **options):
    return Footage("blender", (), options, tolerance=tolerance)


def describe_exr(interop_id, **options):
    return describe_image("plate.exr", "half", attributes={"colorInteropID": interop_id}, **options)


ODD_SIZE = (97, 63)
B_FRAMES = {"timestamps": range(10), "options": {"bf": "2"}}
DEEP_H264 = ("plate.mp4", "libx264", "yuv420p10le")
PRORES_4444 = ("plate.mov", "prores_ks", "yuva444p10le")
# These do not depend on the colour configuration.
LAYOUT_FOOTAGE = {
    "h264 mp4": describe_movie("plate.mp4", **B_FRAMES),
    "h264 avi": describe_movie("plate.avi", **B_FRAMES),
    "h264 ts": describe_movie("plate.ts", **B_FRAMES),
    "xvid avi": describe_movie("plate.avi", "mpeg4", **B_FRAMES),
    "mpeg2 mpg": describe_movie("plate.mpg", "mpeg2video", **B_FRAMES),
    "mpeg2 mxf": describe_movie("plate.mxf", "mpeg2video", **B_FRAMES),
    "edit list": describe_movie("plate.mp4", timestamps=range(-3, 9)),
    "variable rate": describe_movie("plate.mp4", timestamps=[0, 1, 2, 6, 7, 9, 10, 11], options={"bf": "0"}),
    "longer audio mkv": describe_movie("plate.mkv", audio_seconds=0.6),
    "longer audio wmv": describe_movie("plate.wmv", "wmv2", audio_seconds=0.6),
    "rotated": describe_movie("plate.mov", rotation=90),
    "interlaced": describe_movie("plate.mov", field_mode="tff", options={"flags": "+ildct"}),
    "full range": describe_movie("plate.mkv", matrix=1, is_full_range=True),
    "motion jpeg": describe_movie("plate.avi", "mjpeg", "yuvj422p", is_full_range=True),
    "greyscale": describe_movie("plate.mkv", "ffv1", "gray"),
    **{f"matrix {code}": describe_movie("plate.mkv", matrix=code) for code in (1, 4, 6, 7, 8, 9, 10, 14)},
    "odd size 4:2:0": describe_movie("plate.webm", "libvpx-vp9", size=ODD_SIZE),
    "odd size 4:2:2": describe_movie("plate.mov", "prores_ks", "yuv422p10le", size=ODD_SIZE),
    "av1": describe_movie("plate.mp4", "libsvtav1", "yuv420p10le", options={"b": "0"}),
    "vp8 alpha": describe_movie("plate.webm", "libvpx", "yuva420p", options={"auto-alt-ref": "0"}),
    "vp9 alpha": describe_movie("plate.webm", "libvpx-vp9", "yuva420p", matrix=1),
    "prores alpha": describe_movie(*PRORES_4444, is_premultiplied=True),
    "gif": describe_movie("plate.gif", "gif", "rgb8"),
    "blender avi": describe_render(container="AVI", codec="H264"),
    "blender ogg": describe_render(container="OGG", codec="THEORA"),
    "blender prores": describe_render(container="QUICKTIME", codec="PRORES"),
    "blender qtrle": describe_render(container="QUICKTIME", codec="QTRLE", color_mode="RGBA"),
    **{
        f"blender {name}": describe_render(file_format=name, color_mode="RGBA")
        for name in ("BMP", "IRIS", "JPEG2000", "PNG", "TARGA", "TIFF", "WEBP")
    },
    "blender YCC JPEG2000": describe_render(file_format="JPEG2000", color_mode="RGBA", use_jpeg2k_ycc=True),
    "blender AVIF": describe_render(file_format="AVIF", color_mode="RGBA", color_depth="10", tolerance=1),
    "blender multilayer": describe_render(media_type="MULTI_LAYER_IMAGE"),
    "odd size png": describe_image("plate.png", "uint16", size=ODD_SIZE, has_alpha=True),
}
COLOUR_FOOTAGE = {
    "rec709": describe_movie("plate.mp4", cicp=(1, 1), matrix=1),
    "rec601": describe_movie("plate.mp4", cicp=(6, 6), matrix=6),
    "gamma 2.2": describe_movie("plate.mp4", cicp=(1, 4), matrix=1),
    "log transfer": describe_movie("plate.mp4", cicp=(1, 9), matrix=1),
    "display p3": describe_movie("plate.mp4", cicp=(12, 1), matrix=1),
    "linear": describe_movie(*DEEP_H264, cicp=(1, 8), matrix=1),
    "rec2020": describe_movie(*DEEP_H264, cicp=(9, 1), matrix=9),
    "rec2020 transfer": describe_movie(*DEEP_H264, cicp=(9, 14), matrix=9),
    "hlg": describe_movie(*DEEP_H264, cicp=(9, 18), matrix=9),
    "hlg 8-bit": describe_movie("plate.mp4", cicp=(9, 18), matrix=9),
    "pq": describe_movie(*DEEP_H264, cicp=(9, 16), matrix=9),
    "pq p3": describe_movie(*DEEP_H264, cicp=(12, 16), matrix=9),
    "assigned log movie": describe_movie(*DEEP_H264, colorspace="S-Log3 S-Gamut3"),
    "assigned log tiff": describe_image("plate.tif", "uint16", gain=0.6, colorspace="ACEScct"),
    "assigned exr": describe_exr("lin_rec709_scene", colorspace="Linear Rec.2020"),
    "untagged exr": describe_image("plate.exr", "half", gain=4, has_alpha=True),
    "adobe exr": describe_exr("lin_adobergb_scene"),
    "acescg exr": describe_exr("lin_ap1_scene", gain=4),
    "srgb exr": describe_exr("srgb_rec709_display", has_alpha=True),
    "pq exr": describe_exr("pq_rec2020_display"),
    "aces exr": describe_image(
        "plate.exr", "half", attributes={"chromaticities": ("float[8]", ACES_CHROMATICITIES)}
    ),
    "float tiff": describe_image("plate.tif", "float"),
    "blender hdr": describe_render(file_format="HDR"),
    "blender dpx": describe_render(file_format="DPX", color_mode="RGB", color_depth="10"),
    "blender cineon": describe_render(file_format="CINEON", tolerance=1),
    "blender p3 jpeg": describe_render(display="Display P3", file_format="JPEG"),
    **{
        f"blender {display} png": describe_render(display=display, color_mode="RGB", color_depth="16")
        for display in ("Display P3", "Rec.1886", "Rec.2020", "Rec.2100-HLG", "Rec.2100-PQ")
    },
}
FOOTAGE = LAYOUT_FOOTAGE | COLOUR_FOOTAGE


@pytest.fixture(scope="module")
def blender_processes(tmp_path_factory):
    """Maps "blender" and "aces" to the configuration's path and a process that runs Blender with it."""

    def create_process(config_path):
        context = multiprocessing.get_context("spawn")
        return ProcessPoolExecutor(1, context, blender_process.start_blender, (config_path,))

    aces_path = tmp_path_factory.mktemp("ocio") / "aces.ocio"
    with create_process(None) as default_process, create_process(aces_path) as aces_process:
        default_process.submit(blender_process.write_aces_config, aces_path).result()
        yield {"blender": ("", default_process), "aces": (str(aces_path), aces_process)}


def write_footage(footage, directory, process):
    directory.mkdir()
    if footage.writer != "blender":
        write_file = write_movie if footage.writer == "ffmpeg" else write_image
        return write_file(directory / footage.arguments[0], *footage.arguments[1:], **footage.options)
    for index in range(4):
        image = create_image(index, has_alpha=footage.options.get("color_mode") == "RGBA")
        cv2.imwrite(str(directory.with_name(f"source.{index}.png")), image)
    source_path = directory.with_name("source.0.png")
    return process.submit(blender_process.convert_clip, source_path, directory, **footage.options).result()


def measure_errors(actual, expected):
    """Return each pixel's error in 8-bit sRGB levels. A pixel brighter than white is scaled to white.

    Adding flare gives out-of-gamut and nearly black channels the weight that they have on a display.
    """
    scale = np.maximum(expected[..., :3].max(axis=2, keepdims=True), 1)
    actual, expected = (
        np.dstack([encode_srgb(np.maximum(image[..., :3] / scale, 0) + FLARE), image[..., 3:]])
        for image in (actual, expected)
    )
    return 255 * np.abs(actual - expected).max(axis=2)


@pytest.mark.parametrize(
    ("name", "config"),
    [*((name, "blender") for name in FOOTAGE), *((name, "aces") for name in COLOUR_FOOTAGE)],
)
def test_frames_and_cutouts_match_blender(blender_processes, tmp_path, monkeypatch, name, config):
    footage, (config_path, process) = FOOTAGE[name], blender_processes[config]
    monkeypatch.setenv("OCIO", config_path)
    path = write_footage(footage, tmp_path / "plate", blender_processes["blender"][1])

    def read_with_blender(path, colorspace):
        task = process.submit(blender_process.read_clip, path, tmp_path / "render.exr", colorspace)
        frame_count, colorspace, working_space, images = task.result()
        to_rec709 = ColourSpace(working_space).convert_stored_to_linear
        return frame_count, colorspace, [to_rec709(np.ascontiguousarray(image)) for image in images]

    frame_count, blender_colorspace, plate_images = read_with_blender(path, footage.colorspace)
    with open_plate(path, footage.colorspace) as plate, open_plate(path, blender_colorspace) as addon_plate:
        assert len(plate.frames) == frame_count
        assert plate.space == addon_plate.space
        assert plate.colorspace == blender_colorspace or config == "aces"
        for frame, expected in reversed(list(zip(plate.frames, plate_images, strict=False))):
            stored = convert_to_float(plate.read_stored(frame))
            actual = np.dstack([plate.read_linear(frame), stored[..., 3:].prod(axis=2)])
            assert measure_errors(actual, expected).max() < footage.tolerance, frame

    frame_index = len(plate_images) // 2
    results, frame = segment_box(path, tmp_path / "out", footage.colorspace, frame_index)
    matte = convert_to_float(read_grey(results.matte_path("object", frame)))
    assert 0.1 < (matte == 1).mean() < (matte > 0).mean() < 1
    plate_image = plate_images[frame_index]

    def measure_overlay_errors(path, colorspace=None):
        """Lay the cut-out at `path` over the rest of the plate, and compare the result with the plate."""
        (cutout,) = read_with_blender(path, colorspace)[2]
        assert np.abs(cutout[..., 3] - matte * plate_image[..., 3]).max() < 0.011
        assert (cutout[matte * plate_image[..., 3] == 1, 3] > MIN_OPAQUE_ALPHA).all()
        coverage = cutout[..., 3:] / np.maximum(plate_image[..., 3:], 1e-6)
        return measure_errors(cutout + plate_image * (1 - coverage), plate_image)

    (rgba_path,) = export(results, "rgba").rglob("*.*")
    assert measure_overlay_errors(rgba_path).max() < RGBA_TOLERANCE

    # A movie's cut-out keeps its code values, so it takes the colour space that the user gave the movie.
    prores_path = export(results, "prores")
    errors = measure_overlay_errors(prores_path, footage.colorspace if footage.writer == "ffmpeg" else None)
    is_sdr = plate_image.min() > -0.005 and plate_image.max() < 1.005
    mean_tolerance, max_tolerance = PRORES_TOLERANCES["sdr" if is_sdr else "hdr"]
    assert errors[matte > 0].mean() < mean_tolerance and errors.max() < max_tolerance


@pytest.mark.parametrize("config", ["blender", "aces"])
def test_cryptomatte_ids_are_not_converted_as_colours(blender_processes, tmp_path, config):
    results, frame = segment_box(write_image(tmp_path / "plate.png"), tmp_path / "out")
    (path,) = export(results, "cryptomatte").iterdir()
    process = blender_processes[config][1]
    matte = process.submit(blender_process.read_cryptomatte, path, tmp_path / "render.exr", "object").result()
    np.testing.assert_allclose(matte, read_grey(results.matte_path("object", frame)) / 65535, atol=0.001)
