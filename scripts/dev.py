"""Run or test VidSeg from a clone. Each command first installs its dependencies, in the clone's .venv*."""

import argparse
import ctypes.util
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
EXAMPLE_CLIP = "examples/shot.mp4"
TYPE_CHECKED_DIRECTORIES = ("engine", "vidseg_addon", "scripts")
BLENDER_PYTHON_VERSION = "3.13"  # The only version that the bpy wheel is built for.
# The Debian package of each library that bpy links against on Linux, and of EGL for Grease Pencil renders.
SYSTEM_LIBRARIES = {
    "X11": "libx11-6",
    "Xrender": "libxrender1",
    "Xfixes": "libxfixes3",
    "Xi": "libxi6",
    "xkbcommon": "libxkbcommon0",
    "SM": "libsm6",
    "ICE": "libice6",
    "Xext": "libxext6",
    "Xt": "libxt6",
    "GL": "libgl1",
    "EGL": "libegl1",
    "EGL_mesa": "libegl-mesa0",
}


def run_command(*command: object) -> None:
    """Print and run `command` in the repository root. If it fails, exit with its status."""
    arguments = [str(argument) for argument in command]
    print("+", *arguments, flush=True)
    if status := subprocess.call(arguments, cwd=ROOT):
        sys.exit(status)


def get_executable(environment: Path, name: str) -> Path:
    return environment / "Scripts" / f"{name}.exe" if os.name == "nt" else environment / "bin" / name


def ensure_uv() -> Path:
    """Return the path of uv, installed in its own environment so that nothing outside the clone changes."""
    environment = ROOT / ".venv-uv"
    if not get_executable(environment, "uv").exists():
        try:
            venv.create(environment, with_pip=True, clear=True, symlinks=os.name != "nt")
        except (subprocess.CalledProcessError, SystemExit):  # Debian packages ensurepip separately.
            install_system_packages(["python3-venv"])
            venv.create(environment, with_pip=True, clear=True, symlinks=os.name != "nt")
        run_command(get_executable(environment, "python"), "-m", "pip", "install", "--quiet", "uv")
    return get_executable(environment, "uv")


def find_blender_python() -> str:
    """Return the path of an installed Python that can run bpy, or else the version for uv to download."""
    # Of the versions that pyenv and similar tools install side by side, uv finds only the active one.
    directories = (Path(sys.base_prefix).parent, Path.home() / ".pyenv" / "versions")
    pattern = f"{BLENDER_PYTHON_VERSION}.*[0-9]/bin/python"
    candidates = (python for directory in directories for python in directory.glob(pattern))
    return str(next(candidates, BLENDER_PYTHON_VERSION))


def ensure_environment(name: str, python: str, groups: tuple[str, ...] = ()) -> Path:
    """Return the environment `name`, with VidSeg and the dependency `groups`. Skip the steps already done."""
    environment = ROOT / name
    expected_hash = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + bytes(ROOT)).hexdigest()
    hash_path = environment / "-".join(("installed", *groups))
    if not get_executable(environment, "python").exists() or (environment / "python").read_text() != python:
        run_command(ensure_uv(), "venv", "--quiet", "--clear", "--python", python, environment)
        (environment / "python").write_text(python)
    if not hash_path.exists() or hash_path.read_text() != expected_hash:
        options = ["--quiet", "--compile-bytecode", "--python", environment, "--editable", "."]
        run_command(ensure_uv(), "pip", "install", *options, *(f"--group={group}" for group in groups))
        hash_path.write_text(expected_hash)
    return environment


def ensure_development_environment() -> Path:
    return ensure_environment(".venv-dev", find_blender_python(), ("test", "blender", "lint"))


def install_system_packages(packages: list[str]) -> None:
    if not shutil.which("apt-get"):
        sys.exit(f"apt-get is missing: install the equivalents of Debian's {', '.join(packages)}, then retry")
    sudo = [] if os.geteuid() == 0 else ["sudo"]
    apt = [*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
    run_command(*apt, "update")
    run_command(*apt, "install", "--yes", *packages)


def run_example(arguments: list[str]) -> None:
    """Segment the example shot and write a preview movie. Other options are passed to `vidseg segment`."""
    is_supported = sys.version_info >= (3, 11)
    environment = (
        ensure_environment(".venv", sys.executable) if is_supported else ensure_development_environment()
    )
    vidseg, output_directory = get_executable(environment, "vidseg"), Path("out", "example")
    preview_path = output_directory / "preview.mp4"
    inputs = [EXAMPLE_CLIP, "--strokes", "examples/strokes.json"]
    run_command(vidseg, "segment", *inputs, "--out", output_directory, *arguments)
    run_command(vidseg, "export", output_directory, "--format", "preview", "--out", preview_path)
    print(f"\nMattes: {ROOT / output_directory / 'mattes'}\nPreview movie: {ROOT / preview_path}")


def run_tests(arguments: list[str]) -> None:
    """Run the tests, including those that use Blender. Other options are passed to pytest."""
    if sys.platform == "linux":
        missing_packages = [
            package for name, package in SYSTEM_LIBRARIES.items() if not ctypes.util.find_library(name)
        ]
        if missing_packages:
            install_system_packages(missing_packages)
    python = get_executable(ensure_development_environment(), "python")
    run_command(python, "-m", "pytest", *(arguments or ["-n=auto", "--maxprocesses=4"]))


def run_linters(arguments: list[str]) -> None:
    """Check all code with ruff, and all except the tests with mypy."""
    environment = ensure_development_environment()
    run_command(get_executable(environment, "ruff"), "check", *arguments)
    run_command(get_executable(environment, "ruff"), "format", "--check")
    # The clone is the extension's package. mypy gets a copy, since the clone's name may not be an identifier.
    with tempfile.TemporaryDirectory() as temporary_directory:
        package = Path(temporary_directory, "extension")
        for name in TYPE_CHECKED_DIRECTORIES:
            shutil.copytree(ROOT / name, package / name, ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copy(ROOT / "__init__.py", package)
        run_command(get_executable(environment, "mypy"), package)


def run_parity_tests(arguments: list[str]) -> None:
    """Compare the ONNX graphs with the transformers model. This installs PyTorch."""
    python = get_executable(ensure_environment(".venv-reference", sys.executable, ("test",)), "python")
    # Use pip rather than uv, because pip's configuration selects the machine's build of PyTorch.
    run_command(python, "-m", "pip", "install", "--quiet", "--no-compile", "--group", "reference")
    run_command(python, "-m", "pytest", "tests/models", *arguments)


COMMANDS = {"example": run_example, "test": run_tests, "lint": run_linters, "parity": run_parity_tests}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    subparsers = parser.add_subparsers(dest="command", required=True)
    for name, function in COMMANDS.items():
        subparsers.add_parser(name, help=function.__doc__, description=function.__doc__)
    arguments, forwarded_arguments = parser.parse_known_args()
    COMMANDS[arguments.command](forwarded_arguments)


if __name__ == "__main__":
    main()
