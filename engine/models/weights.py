"""Locating, downloading and verifying SAM 2.1 weights. Importing this needs only the standard library."""

import hashlib
import io
import os
from pathlib import Path

from ..core.errors import Cancelled, InputError, ModelMissingError
from ..core.progress import Event, Progress, ignore_progress
from ..core.settings import Resources
from .model_spec import DEFAULT_MODEL, ModelSpec

WEIGHTS_FILE_NAME = "model.safetensors"
DEFAULT_RESOURCES = Resources()


def get_hub_directory(variable_name: str, subdirectory: str) -> Path:
    """Return the directory in the environment variable `variable_name`, or `subdirectory` of $HF_HOME.

    This finds Hugging Face's caches without `huggingface_hub`, which is slow to import.
    """
    home = os.environ.get("HF_HOME") or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "huggingface")
    return Path(os.path.expandvars(os.environ.get(variable_name) or Path(home, subdirectory))).expanduser()


def _list_candidate_paths(resources: Resources, model: ModelSpec) -> list[Path]:
    if resources.model_folder:
        directory = Path(resources.model_folder).expanduser()
        return [directory / model.name / WEIGHTS_FILE_NAME, directory / WEIGHTS_FILE_NAME]
    repository = get_hub_directory("HF_HUB_CACHE", "hub") / f"models--facebook--{model.name}"
    return [repository / "snapshots" / model.revision / WEIGHTS_FILE_NAME]


def _find_weights(resources: Resources, model: ModelSpec) -> Path | None:
    return next((path for path in _list_candidate_paths(resources, model) if path.is_file()), None)


def fetch_weights(
    resources: Resources = DEFAULT_RESOURCES,
    progress: Progress = ignore_progress,
    model: ModelSpec = DEFAULT_MODEL,
) -> Path:
    """Return the path of the weights file. Download it if it is absent and `resources.download` is set."""
    path = _find_weights(resources, model)
    if path is None:
        if not resources.download:
            raise _create_missing_error(model, "downloads are disabled", "allow online access")
        path = _download_weights(resources, progress, model)
    if path.stat().st_size != model.size_bytes:
        raise _create_corrupt_error(path, model)
    return path


def read_weights(path: Path, model: ModelSpec) -> bytes:
    """Return the content of the weights file `path`, verified against `model.sha256`."""
    data = path.read_bytes()
    if hashlib.sha256(data).hexdigest() != model.sha256:
        raise _create_corrupt_error(path, model)
    return data


def _download_weights(resources: Resources, progress: Progress, model: ModelSpec) -> Path:
    from huggingface_hub import hf_hub_download
    from tqdm import tqdm

    megabytes = model.size_bytes >> 20

    class ProgressAdapter(tqdm):
        """A silent progress bar that forwards its updates to `progress`."""

        def __init__(self, **options: object) -> None:
            super().__init__(initial=options.get("initial", 0), file=io.StringIO())

        def update(self, byte_count: float = 1) -> None:
            self.n += byte_count
            progress(Event("download", min(int(self.n) >> 20, megabytes), megabytes))

    progress(Event("download", note=f"downloading {model.repository} ({megabytes} MB)"))
    directory = _list_candidate_paths(resources, model)[0].parent if resources.model_folder else None
    try:
        path = hf_hub_download(
            model.repository,
            WEIGHTS_FILE_NAME,
            revision=model.revision,
            local_dir=directory,
            tqdm_class=ProgressAdapter,
        )
        return Path(path)
    except Cancelled:
        raise
    except Exception as error:  # Each of the hub's transports raises different exception types.
        cause = error.strerror if isinstance(error, OSError) and error.strerror else type(error).__name__
        raise _create_missing_error(
            model, f"the download failed: {cause}", "check the network connection"
        ) from error


def _create_missing_error(model: ModelSpec, cause: str, remedy: str) -> ModelMissingError:
    return ModelMissingError(
        f"the model {model.repository} is not installed ({cause}): {remedy}, "
        f"set --model-folder to a directory that contains its {WEIGHTS_FILE_NAME}, or use --method classic"
    )


def _create_corrupt_error(path: Path, model: ModelSpec) -> InputError:
    return InputError(
        f"{path.resolve()} is corrupt or is not the model {model.repository}: delete it to download it again"
    )
