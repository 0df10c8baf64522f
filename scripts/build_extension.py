"""Build the Blender extension with its wheels, as dist/vidseg-VERSION-PLATFORM.zip. Requires bpy and pip."""

import argparse
import importlib.util
import json
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PACKAGED_PATHS = ("__init__.py", "LICENSE", "engine", "vidseg_addon")
MANIFEST_NAME = "blender_manifest.toml"

BLENDER_PYTHON_VERSION = "3.13"
BLENDER_NUMPY_REQUIREMENT = "numpy==2.3.*"  # Blender bundles NumPy, so the wheels must be compatible with it.
# The wheel tags of each platform. pip infers older macOS tags, but not older glibc tags.
WHEEL_TAGS = {
    "linux_x64": ["manylinux2014_x86_64", *(f"manylinux_2_{minor}_x86_64" for minor in range(28, 4, -1))],
    "windows_x64": ["win_amd64"],
    "macos_arm64": ["macosx_14_0_arm64"],
}
# pip evaluates `sys_platform` markers for the host, whichever platform it downloads for.
PLATFORM_REQUIREMENTS = {"windows_x64": ["colorama"]}
HOST_PLATFORM = {"linux": "linux_x64", "win32": "windows_x64", "darwin": "macos_arm64"}[sys.platform]


def build_zip(platform: str | None, output_directory: Path) -> Path:
    """Build the zip for `platform` and return its path. None omits the wheels, for Outside Python."""
    manifest = (ROOT / MANIFEST_NAME).read_text(encoding="utf-8")
    zip_path = output_directory / f"vidseg-{tomllib.loads(manifest)['version']}-{platform or 'no_wheels'}.zip"
    output_directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as temporary_directory:
        staging_directory = Path(temporary_directory)
        ignore = shutil.ignore_patterns("__pycache__", ".*")
        for name in PACKAGED_PATHS:
            if (ROOT / name).is_dir():
                shutil.copytree(ROOT / name, staging_directory / name, ignore=ignore)
            else:
                shutil.copy(ROOT / name, staging_directory)
        if platform:
            wheels = download_wheels(platform, staging_directory / "wheels")
            wheel_list = json.dumps([f"./wheels/{wheel.name}" for wheel in wheels])
            manifest = f'platforms = ["{platform.replace("_", "-")}"]\nwheels = {wheel_list}\n{manifest}'
        (staging_directory / MANIFEST_NAME).write_text(manifest, encoding="utf-8")
        run_extension_tool("build", "--source-dir", staging_directory, "--output-filepath", zip_path)
    run_extension_tool("validate", zip_path)
    return zip_path


def download_wheels(platform: str, directory: Path) -> list[Path]:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    options = ["--quiet", "--only-binary=:all:", f"--python-version={BLENDER_PYTHON_VERSION}"]
    options += [f"--dest={directory}", *(f"--platform={tag}" for tag in WHEEL_TAGS[platform])]
    requirements = [
        *project["dependencies"],
        *PLATFORM_REQUIREMENTS.get(platform, ()),
        BLENDER_NUMPY_REQUIREMENT,
    ]
    subprocess.run([sys.executable, "-m", "pip", "download", *options, *requirements], check=True)
    for wheel in directory.glob("numpy-*.whl"):
        wheel.unlink()
    return sorted(directory.glob("*.whl"))


def run_extension_tool(*arguments: str | Path) -> None:
    """Run the script behind `blender --command extension` from the bpy package, without loading Blender."""
    spec = importlib.util.find_spec("bpy")
    if spec is None or spec.origin is None:
        sys.exit(f"bpy is not installed: use Python {BLENDER_PYTHON_VERSION} and run `pip install bpy`")
    script_path = next(Path(spec.origin).parent.glob("*/scripts/addons_core/bl_pkg/cli/blender_ext.py"))
    subprocess.run([sys.executable, script_path, *arguments], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    group = parser.add_mutually_exclusive_group()
    group.add_argument(
        "--platform", choices=[*WHEEL_TAGS, "all"], default=HOST_PLATFORM, help=f"default: {HOST_PLATFORM}"
    )
    group.add_argument(
        "--no-wheels",
        action="store_true",
        help="for a Blender with another Python version, such as a Linux distribution's",
    )
    parser.add_argument("--out", type=Path, default=ROOT / "dist", help="the output directory for the zips")
    arguments = parser.parse_args()
    platforms: list[str | None] = [*WHEEL_TAGS] if arguments.platform == "all" else [arguments.platform]
    try:
        for platform in [None] if arguments.no_wheels else platforms:
            print(build_zip(platform, arguments.out))
    except subprocess.CalledProcessError as error:
        sys.exit(error.returncode)  # The subprocess has already printed the cause.


if __name__ == "__main__":
    main()
