"""The metadata of `prores` and `rgba` exports. tests/media/test_blender_parity.py checks their pixels."""

from dataclasses import replace
from fractions import Fraction

import av
import OpenImageIO as oiio
import pytest
from media.sample_files import segment_box, write_image, write_movie
from vidseg import export, open_plate
from vidseg.exports.format_table import FORMATS

NTSC = Fraction(30000, 1001)


def export_second_frame(clip, tmp_path, format_name, **options):
    return export(segment_box(clip, tmp_path / "out", frame_index=1)[0], format_name, **options)


def write_two_images(tmp_path, suffix, dtype, attributes=None):
    for frame in (1001, 1002):
        path = write_image(tmp_path / f"plate.{frame}{suffix}", dtype, attributes=attributes)
    return path


def read_timecode(path):
    with av.open(path) as container:
        return container.streams.video[0].metadata["timecode"]


@pytest.mark.parametrize(
    ("name", "rate", "timecode", "expected"),
    [
        ("plate.mov", Fraction(24000, 1001), "14:23:07:23", "14:23:08:00"),
        ("plate.mp4", NTSC, "01:00:59;29", "01:01:00;02"),
        ("plate.mkv", 25, "10:00:00:00", "10:00:00:01"),
        ("plate.mkv", 25, "not a timecode", "00:00:00:01"),
        ("plate.mov", 25, None, "00:00:00:01"),
    ],
)
def test_prores_continues_the_movie_timecode(tmp_path, name, rate, timecode, expected):
    clip = write_movie(tmp_path / name, rate=rate, metadata=timecode and {"timecode": timecode})
    assert read_timecode(export_second_frame(clip, tmp_path, "prores")) == expected


@pytest.mark.parametrize(("packed", "expected"), [(0x14230711, "14:23:07:12"), (0, "00:00:41:18")])
def test_prores_of_sequence_starts_at_its_timecode_or_frame_number(tmp_path, packed, expected):
    clip = write_two_images(tmp_path, ".exr", "half", {"smpte:TimeCode": (oiio.TypeTimeCode, (packed, 0))})
    assert read_timecode(export_second_frame(clip, tmp_path, "prores")) == expected


def test_prores_is_written_at_a_rate_too_high_for_timecode(tmp_path):
    path = export_second_frame(write_movie(tmp_path / "plate.mov", rate=480), tmp_path, "prores")
    assert open_plate(path).rate == 480


@pytest.mark.parametrize("field_mode", ["prog", "tff", "bff"])
@pytest.mark.parametrize(("name", "codec"), [("plate.mp4", "libx264"), ("plate.mxf", "mpeg2video")])
def test_prores_keeps_the_field_order(tmp_path, name, codec, field_mode):
    options = {} if field_mode == "prog" else {"flags": "+ildct"}
    if options and codec == "libx264":
        options["x264-params"] = f"{field_mode}=1"
    clip = write_movie(tmp_path / name, codec, field_mode=field_mode, options=options)
    path = export_second_frame(clip, tmp_path, "prores")
    assert open_plate(path).field_mode == field_mode
    with av.open(path) as container:
        frame_flags = bytes(next(container.demux(video=0)))[20]
    assert frame_flags >> 2 & 3 == ["prog", "tff", "bff"].index(field_mode)  # SMPTE RDD 36 interlace_mode.


@pytest.mark.parametrize("cicp", [(1, 1), (6, 6), (9, 14), (9, 18), (12, 1), (12, 13)])
def test_prores_keeps_the_movie_tags(tmp_path, cicp):
    path = export_second_frame(write_movie(tmp_path / "plate.mp4", cicp=cicp, matrix=1), tmp_path, "prores")
    assert open_plate(path).movie_tags == cicp


def test_exr_cutout_keeps_chromaticities_that_blender_ignores(tmp_path):
    acescg = (0.713, 0.293, 0.165, 0.83, 0.128, 0.044, 0.32168, 0.33767)
    clip = write_two_images(tmp_path, ".exr", "half", {"chromaticities": ("float[8]", acescg)})
    (path,) = export_second_frame(clip, tmp_path, "rgba").rglob("*.exr")
    assert open_plate(path).exr_attributes == {"chromaticities": pytest.approx(acescg)}


def test_new_revision_rewrites_only_its_own_format(tmp_path, monkeypatch):
    results, _ = segment_box(write_two_images(tmp_path, ".png", "uint8"), tmp_path / "out")

    def export_inodes():
        return [max(export(results, name).rglob("*.png")).stat().st_ino for name in ("rgba", "png16")]

    old_rgba, old_png16 = export_inodes()
    monkeypatch.setitem(FORMATS, "rgba", replace(FORMATS["rgba"], revision=FORMATS["rgba"].revision + 1))
    new_rgba, new_png16 = export_inodes()
    assert new_rgba != old_rgba and new_png16 == old_png16
