"""Runs session.py in Blender on a virtual display. Requires Xvfb, Pillow, and bpy to build the zip."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from vidseg import fetch_weights, open_plate
from vidseg.media.image_decoders import PixelWindow
from vidseg.media.image_files import write_exr

ROOT = Path(__file__).parents[2]
SESSION_TIMEOUT_SECONDS = 900
DATA_WINDOWS = {16: PixelWindow(100, 40, 600, 420), 17: PixelWindow(180, 90, 520, 360)}  # By frame.


def write_cropped_frames(directory: Path) -> None:
    """Write frames of the example shot as EXR files with `DATA_WINDOWS`."""
    directory.mkdir()
    with open_plate(ROOT / "examples/shot.mp4") as plate:
        for frame, window in DATA_WINDOWS.items():
            pixels = plate.read_linear(frame)[window.y :, window.x :][: window.height, : window.width]
            display_window = PixelWindow(0, 0, plate.width, plate.height)
            write_exr(directory / f"plate.{frame:04d}.exr", pixels, windows=(window, display_window))


def run_session(blender: str, output_directory: Path) -> dict[str, Any]:
    """Run the session in the executable `blender`, and write its screenshots to `output_directory`.

    Return the session's report, with Blender's output under "log" and any traceback under "failure".
    """
    fetch_weights()
    write_cropped_frames(output_directory / "exr")
    build_script = ROOT / "scripts/build_extension.py"
    subprocess.run([sys.executable, build_script, "--no-wheels", "--out", output_directory], check=True)
    xvfb_command = ["xvfb-run", "--auto-servernum", "--server-args=-screen 0 1280x800x24"]
    blender_options = ["--factory-startup", "--offline-mode", "--enable-event-simulate"]
    blender_options += ["--window-geometry", "0", "0", "1280", "800"]
    session_script = Path(__file__).with_name("session.py")
    script_options = ["--python", str(session_script), "--", str(output_directory), sys.executable]
    environment = os.environ | {"BLENDER_USER_RESOURCES": str(output_directory / "blender")}
    process = subprocess.run(
        [*xvfb_command, blender, *blender_options, *script_options],
        env=environment,
        timeout=SESSION_TIMEOUT_SECONDS,
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    report_path = output_directory / "report.json"
    report = json.loads(report_path.read_text()) if report_path.exists() else {}
    return report | {"log": process.stdout + process.stderr}
