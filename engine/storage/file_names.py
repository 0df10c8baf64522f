"""Conversion of object names to portable file names, and of file names to frame numbers."""

import re
import unicodedata
from pathlib import Path

from ..core.hashing import compute_hash

ALLOWED_PUNCTUATION = " _-.+()"
MAX_NAME_BYTES = 100  # A matte's path contains the name twice, and Windows limits a path to 260 characters.
WINDOWS_DEVICE_PATTERN = re.compile(r"(con|prn|aux|nul|com[\d¹²³]|lpt[\d¹²³]) *(\..*)?", re.IGNORECASE)
NUMBERED_NAME_PATTERN = re.compile(r".+\.(-?[0-9]+)\.[^.]+")


def sanitize_file_name(name: str) -> str:
    """Return `name` if it is a valid file name on every platform, else sanitized, with `~` and a hash."""
    sanitized = "".join(
        character if character in ALLOWED_PUNCTUATION or unicodedata.category(character)[0] in "LMN" else "_"
        for character in unicodedata.normalize("NFC", name)
    )
    sanitized = sanitized.encode()[:MAX_NAME_BYTES].decode(errors="ignore").strip(" .")
    if sanitized and sanitized == name and not WINDOWS_DEVICE_PATTERN.fullmatch(name):
        return name
    return f"{sanitized.replace('.', '_')}~{compute_hash(name)[:8]}"


def parse_frame_number(path: Path) -> int | None:
    """Return the frame of a result file named NAME.FRAME.SUFFIX, or None for any other name."""
    match = NUMBERED_NAME_PATTERN.fullmatch(path.name)
    return int(match[1]) if match else None
