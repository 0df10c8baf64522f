"""Random access to movies, and the refusal of damaged files."""

import av
import cv2
import numpy as np
import pytest
from media.sample_files import create_image, read_counter, write_image, write_movie
from vidseg import InputError, open_plate

FRAME_COUNT = 20
X264_OPTIONS = {"bf": "2", "x264-params": "scenecut=0:b-adapt=0"}
MPEG_OPTIONS = {"bf": "2", "sc_threshold": "1000000000"}


@pytest.mark.parametrize(
    ("name", "codec", "options", "delay"),
    [
        ("plate.mp4", "libx264", X264_OPTIONS, 0),
        ("plate.ts", "libx264", X264_OPTIONS, 0),
        ("plate.mpg", "mpeg2video", MPEG_OPTIONS, 0),
        ("plate.avi", "libx264", {"bf": "0"}, 0),
        # AVI has no presentation timestamps, so Blender shows its images late by the decoder's delay.
        ("plate.avi", "libx264", X264_OPTIONS, 2),
        ("plate.avi", "mpeg4", MPEG_OPTIONS, 1),
    ],
)
def test_frame_does_not_depend_on_reading_order(tmp_path, name, codec, options, delay):
    path = write_movie(tmp_path / name, codec, timestamps=range(FRAME_COUNT), options=options)
    with open_plate(path) as plate:
        # The duration of an MPEG program stream is an estimate.
        assert len(plate.frames) == FRAME_COUNT or (path.suffix == ".mpg" and len(plate.frames) > 6)
        for frame in np.random.default_rng(0).permutation(plate.frames).tolist():
            assert read_counter(plate.read(frame)) == max(0, frame - 1 - delay)
            plate.close()


@pytest.mark.parametrize("suffix", [".avi", ".mkv", ".mov", ".flv", ".mxf"])
def test_movie_is_refused_if_truncated_but_not_if_audio_is_longer(tmp_path, suffix):
    codec = "mpeg2video" if suffix == ".mxf" else "libx264"
    path = tmp_path / f"plate{suffix}"
    audio_seconds = 0 if suffix == ".flv" else 2  # FLV does not support this sample rate.
    write_movie(path, codec, timestamps=range(FRAME_COUNT), options={"bf": "0"}, audio_seconds=audio_seconds)
    with open_plate(path) as plate:
        assert read_counter(plate.read(plate.frames[-1])) == FRAME_COUNT - 1
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match=rf"{path.name} \(the file is truncated"):
        open_plate(path)


def test_frame_that_the_decoder_drops_is_reported(tmp_path):
    source_path = write_movie(tmp_path / "source.ts", timestamps=range(6), options={"bf": "0"})
    with av.open(source_path) as source, av.open(tmp_path / "plate.ts", "w") as output:
        stream = output.add_stream_from_template(source.streams.video[0])
        for index, packet in enumerate(list(source.demux(video=0))[:6]):
            if index == 5:  # Replace the slice with a filler NAL unit.
                packet.update(b"\0\0\0\1\x0c".ljust(packet.size - 1, b"\xff") + b"\x80")
            packet.stream = stream
            output.mux(packet)
    with (
        open_plate(tmp_path / "plate.ts") as plate,
        pytest.raises(InputError, match="corrupt at or just before"),
    ):
        plate.read(6)


def test_opaque_pixels_of_deep_movie_have_maximum_alpha(tmp_path):
    path = write_movie(tmp_path / "plate.mov", "prores_ks", "yuva444p10le")
    assert open_plate(path).read_stored(1)[..., -10:, 3].min() == 65535


@pytest.mark.parametrize("is_premultiplied", [False, True])
def test_deep_movie_is_read_as_straight_colour(tmp_path, is_premultiplied):
    path = write_movie(tmp_path / "plate.mkv", "ffv1", "gbrap12le", is_premultiplied=is_premultiplied)
    expected = create_image(has_alpha=True)
    assert np.abs(open_plate(path).read_stored(1) / 257 - expected)[expected[..., 3] > 100].max() < 4


@pytest.mark.parametrize(
    "name",
    [
        *(f"plate{suffix}" for suffix in (".mp4", ".avi", ".mkv", ".ts", ".mpg", ".webm")),
        *(f"plate{suffix}" for suffix in (".png", ".jpg", ".exr", ".tif", ".dpx", ".avif")),
    ],
)
def test_damaged_file_is_read_or_refused_by_name(tmp_path, run_command, name):
    path = tmp_path / name
    if path.suffix == ".avif":
        path.write_bytes(cv2.imencode(".avif", create_image(has_alpha=True))[1].tobytes())
    elif path.suffix in (".png", ".jpg", ".exr", ".tif", ".dpx"):
        write_image(path)
    else:
        codec, pixel_format = ("libvpx-vp9", "yuva420p") if path.suffix == ".webm" else ("libx264", "yuv420p")
        write_movie(path, codec, pixel_format, timestamps=range(8))
    data, rng = np.fromfile(path, np.uint8), np.random.default_rng(0)
    for trial in range(24):
        damaged = data[: rng.integers(len(data))] if trial % 3 == 0 else data.copy()
        if trial % 3:
            offset = rng.integers(len(data) if trial % 3 == 1 else min(len(data), 400))
            damaged[offset : offset + 16] = rng.integers(256)
        damaged.tofile(path)
        try:
            with open_plate(path) as plate:
                for frame in plate.frames[:8]:
                    assert plate.read(frame).shape == (plate.height, plate.width, 3)
        except InputError as error:
            assert name in str(error)
    data[:40].tofile(path)
    result = run_command("regions", path, "--out", tmp_path / "out")
    assert result.returncode == 2 and name in result.stderr
