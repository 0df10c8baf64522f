"""Blender reads the exported files correctly, and decodes footage as the engine does."""

import numpy as np
import pytest
from synthetic import make_shot, read_matte
from vidseg import MaskKey, TrackSettings, export, open_plate, segment
from vidseg.media.colour import encode_srgb
from vidseg.media.image_files import write_indexed

SIZE = (192, 128)
SHOT = make_shot(frame_count=3, object_count=2, speed=8)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    directory = tmp_path_factory.mktemp("exports")
    write_indexed(directory / "key.png", SHOT.labels[0])
    return segment(
        SHOT.write_sequence(directory / "plate", first_frame=1001),
        directory / "out",
        masks=[MaskKey(1001, directory / "key.png")],
        settings=TrackSettings("classic"),
    )


def find_first_file(path, pattern):
    return path if path.is_file() else min(path.rglob(pattern))


def load_into_node(bpy, node, path):
    node.image = bpy.data.images.load(str(path))
    if path.suffix != ".mov":
        node.image.source, node.frame_offset = "SEQUENCE", 1000
    node.frame_duration, node.frame_start = 3, 1


@pytest.mark.parametrize("format", ["png8", "png16", "rgba", "prores"])
def test_exported_mattes_and_cutouts_render_in_blender(bpy, link_output, render_frame, results, format):
    node = link_output("CompositorNodeImage")
    load_into_node(bpy, node, find_first_file(export(results, format), "object_2*.*"))
    node.image.colorspace_settings.is_data = format.startswith("png")
    rendered, matte = render_frame(2, SIZE), read_matte(results.matte_path("object_2", 1002)) / 255
    np.testing.assert_allclose(rendered[..., 0 if format.startswith("png") else 3], matte, atol=0.005)
    if not format.startswith("png"):
        assert np.abs(encode_srgb(rendered[matte == 1, :3]) * 255 - SHOT.images[1][matte == 1]).mean() < 1.5


def test_cryptomatte_node_selects_objects_by_name(bpy, link_output, render_frame, results):
    node = link_output("CompositorNodeCryptomatteV2")
    node.source = "IMAGE"
    load_into_node(bpy, node, find_first_file(export(results, "cryptomatte"), "*.exr"))
    link_output(node.outputs["Matte"])
    for name, frame in (("object_1", 1), ("object_2", 3)):
        node.matte_id = name
        expected = read_matte(results.matte_path(name, 1000 + frame)) / 255
        np.testing.assert_allclose(render_frame(frame, SIZE)[..., 0], expected, atol=0.005)


def test_real_movies_decode_as_in_blender(bpy, link_output, render_frame, footage_directory):
    movies = [path for path in (footage_directory / "files").iterdir() if path.suffix in (".mp4", ".mov")]
    assert movies
    node = link_output("CompositorNodeMovieClip")
    for path in movies:
        clip = node.clip = bpy.data.movieclips.load(str(path))
        with open_plate(path) as plate:
            assert (plate.width, plate.height, len(plate.frames)) == (*clip.size, clip.frame_duration)
            assert plate.colorspace == clip.colorspace_settings.name
            for frame in plate.frames[:: max(1, len(plate.frames) // 6)]:
                expected = render_frame(frame, tuple(clip.size))[..., :3]
                np.testing.assert_allclose(plate.read_linear(frame), expected, rtol=0.002, atol=0.002)
