"""Loading and error reporting shared by the readers of strokes files and batch files."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .errors import InputError
from .limits import MAX_FILE_MB

MAX_VALUE_CHARACTERS = 60  # Keeps an error message that quotes an invalid value short.


def load_document(path: Path, kind: str, syntax: str, parse: Callable[[bytes], Any]) -> Any:
    """Return the file `path` decoded by `parse`. Error messages name its `kind` and `syntax`."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_MB * 2**20 + 1)
    except OSError as error:
        raise InputError(f"cannot read the {kind} {path} ({error.strerror}): check the path") from None
    if len(data) > MAX_FILE_MB * 2**20:
        raise InputError(f"the {kind} {path} exceeds {MAX_FILE_MB} MB: check the path, or split the file")
    try:
        with prefix_errors(path):
            return parse(data)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"the {kind} {path} is not valid {syntax} ({error}): fix it or save it again"
        ) from None


@contextmanager
def prefix_errors(prefix: object) -> Iterator[None]:
    """Prepend `prefix` to the message of any InputError raised in the block."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{prefix}: {error}") from None


def format_value(value: object) -> str:
    """Return `repr(value)`, truncated to `MAX_VALUE_CHARACTERS`."""
    text = repr(value)
    return text if len(text) <= MAX_VALUE_CHARACTERS else text[:MAX_VALUE_CHARACTERS] + "..."


def find_closest_match(word: str, candidates: list[str]) -> str | None:
    """Return the candidate that `word` is a likely misspelling of, or None."""
    import difflib

    return next(iter(difflib.get_close_matches(word.lower(), candidates, n=1, cutoff=0.75)), None)
