"""Create the manual's images from the example shot. Requires bpy, Xvfb and a Blender with a GUI."""

import argparse
import tempfile
from pathlib import Path

import cv2
import numpy as np
from interface.launch import run_session
from vidseg import PRESETS, open_plate, stylize

ROOT = Path(__file__).parents[1]
SCREENSHOT_NAMES = ("stroked", "corrected", "garbage", "mask", "node")
FRAMES = range(10, 18)
CROP_COLUMNS = slice(110, 690)


def write_jpeg(name: str, bgr_image: np.ndarray) -> None:
    _, encoded = cv2.imencode(".jpg", bgr_image, [cv2.IMWRITE_JPEG_QUALITY, 88])
    (ROOT / f"docs/pictures/{name}.jpg").write_bytes(encoded.tobytes())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("blender", help="the Blender executable")
    blender = parser.parse_args().blender
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        if failure := run_session(blender, directory).get("failure"):
            raise SystemExit(failure)
        for name in SCREENSHOT_NAMES:
            write_jpeg(name, cv2.imread(str(directory / f"{name}.png")))
        default_preset_images = []
        for style, presets in PRESETS.items():
            images = []
            for settings in presets.values():
                results = stylize(ROOT / "examples/shot.mp4", directory / "styles", settings, frames=FRAMES)
                with open_plate(results.root / style) as plate:
                    images.append(plate.read(FRAMES[-1])[:, CROP_COLUMNS, ::-1])
            write_jpeg(style, np.hstack(images))
            default_preset_images.append(images[0])
        write_jpeg("styles", np.hstack(default_preset_images))


if __name__ == "__main__":
    main()
