"""Render the example shot, its ground-truth masks and its stroke. Requires bpy; takes several minutes."""

import argparse
import tempfile
from pathlib import Path

import bpy
import numpy as np
import OpenImageIO as oiio
from example.landscape import Landscape
from example.modelling import TRUTH_PASS_NAME, add_object
from example.tractor import Tractor
from mathutils import Vector
from numpy.typing import NDArray
from vidseg.core.strokes import Stroke
from vidseg.media.colour import LINEAR, ColourSpace, DisplayTransform
from vidseg.media.image_files import write_indexed
from vidseg.media.movie_writer import open_h264_writer
from vidseg.storage.strokes_file import write_strokes

SIZE_PIXELS = 854, 480
FRAMES = range(1, 34)
FRAME_RATE = 24
SAMPLE_COUNT = 6
H264_QUALITY = 17  # Keeps the movie under 2 MB.
WHITE_POINT = 1.25  # The scene-linear value that is displayed as white.
FOREGROUND_TREE_POSITION = 5.2, -4.0
STROKE = Stroke(
    17, "tractor", ((0.35, 0.65), (0.39, 0.53), (0.415, 0.44), (0.43, 0.53), (0.5, 0.55), (0.62, 0.56))
)


class ExampleScene:
    def __init__(self, sample_count: int = SAMPLE_COUNT) -> None:
        bpy.ops.wm.read_factory_settings(use_empty=True)
        Landscape(FOREGROUND_TREE_POSITION)
        self._tractor = Tractor()
        scene = self._scene = bpy.context.scene
        scene.camera = add_object(bpy.data.cameras.new("camera"))
        scene.camera.data.lens, scene.camera.data.clip_end = 38, 2000
        scene.render.engine, scene.render.use_persistent_data = "CYCLES", True
        scene.render.resolution_x, scene.render.resolution_y = SIZE_PIXELS
        scene.render.image_settings.media_type = "MULTI_LAYER_IMAGE"
        scene.render.image_settings.use_exr_interleave = True
        cycles = scene.cycles
        cycles.samples, cycles.use_adaptive_sampling, cycles.use_light_tree = sample_count, False, False
        cycles.max_bounces, cycles.caustics_reflective, cycles.sample_clamp_indirect = 1, False, 2.0
        cycles.denoising_prefilter, cycles.denoising_quality = "NONE", "BALANCED"
        truth_pass = scene.view_layers[0].aovs.add()
        truth_pass.name, truth_pass.type = TRUTH_PASS_NAME, "VALUE"

    def render_frame(self, frame: int) -> tuple[NDArray, NDArray]:
        """Return the sRGB image and the mask of the tractor's visible pixels."""
        time = (frame - FRAMES[0]) / (len(FRAMES) - 1)
        x = -2.0 + 5.0 * time
        self._tractor.set_position(x)
        camera = self._scene.camera
        camera.location = 4.4 + 2.2 * time, -7.9 - 0.2 * time, 1.75 + 0.25 * time
        view_direction = Vector((x + 0.75 - 1.1 * time, 0, 1.5)) - camera.location
        camera.rotation_euler = view_direction.to_track_quat("-Z", "Y").to_euler()
        with tempfile.TemporaryDirectory() as directory:
            self._scene.render.filepath = str(Path(directory) / "frame.exr")
            bpy.ops.render.render(write_still=True)
            exr = oiio.ImageBuf(self._scene.render.filepath)
            channels = np.moveaxis(np.asarray(exr.get_pixels()), 2, 0)
            passes = dict(zip(exr.spec().channelnames, channels, strict=True))
        linear_image = np.dstack([passes[f"ViewLayer.Combined.{channel}"] for channel in "RGB"])
        image = DisplayTransform(ColourSpace(LINEAR), WHITE_POINT).convert_to_display(linear_image)
        return image, passes[f"ViewLayer.{TRUTH_PASS_NAME}.X"] >= 0.5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path(__file__).parents[1] / "examples")
    output_directory = parser.parse_args().out
    (output_directory / "truth").mkdir(parents=True, exist_ok=True)
    scene = ExampleScene()
    with open_h264_writer(
        output_directory / "shot.mp4", SIZE_PIXELS, FRAME_RATE, quality=H264_QUALITY
    ) as movie:
        for frame in FRAMES:
            image, truth = scene.render_frame(frame)
            movie.write_frame(image)
            write_indexed(output_directory / "truth" / f"truth.{frame:04d}.png", truth)
    write_strokes(output_directory / "strokes.json", [STROKE])


if __name__ == "__main__":
    main()
