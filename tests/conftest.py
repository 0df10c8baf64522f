import os
import subprocess
import tarfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# Use the same examples on every run, and no deadline, which a machine under load would miss.
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def footage_directory():
    """The directory of real footage in $VIDSEG_DATA, which is not part of the repository."""
    directory = os.environ.get("VIDSEG_DATA")
    if not directory:
        pytest.skip("needs real footage: set VIDSEG_DATA to its directory")
    return Path(directory)


@pytest.fixture
def run_command(capfd):
    """A function that runs the command line in this process, and also captures native libraries' output."""
    from vidseg.cli import main

    def run_main(*arguments):
        capfd.readouterr()
        status = main([str(argument) for argument in arguments])
        return subprocess.CompletedProcess(arguments, status, *capfd.readouterr())

    return run_main


@pytest.fixture
def version_1_project(tmp_path):
    """A copy of the project that commit 626fc6b stored (see compatibility/create_fixtures.py)."""
    with tarfile.open(Path(__file__).with_name("compatibility") / "version_1.tar.xz") as archive:
        archive.extractall(tmp_path / "project", filter="data")
    return tmp_path / "project"
