"""Hashes that identify the inputs of a stored result. Standard library only, so Blender imports it."""

import hashlib
import json
import os
import zlib
from fractions import Fraction
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

# Stored input hashes include this number, so it must never change: a new release makes no result stale.
FROZEN_HASH_SALT = 2
READ_BLOCK_BYTES = 2**20


@runtime_checkable
class HasHashKey(Protocol):
    def get_hash_key(self) -> object:
        """Return the value to hash, with literal keys: stored hashes must survive renames in the code."""


def compute_hash(*inputs: Any) -> str:
    """Return a 24-digit hash of JSON values, sets, ranges, paths, bytes, arrays and `HasHashKey` objects."""
    text = json.dumps(inputs, sort_keys=True, default=_convert_to_json)
    return hashlib.blake2b(text.encode(), digest_size=12).hexdigest()


def compute_file_checksum(path: Path) -> int:
    """Return the CRC-32 of the content of the file `path`."""
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(READ_BLOCK_BYTES):
            checksum = zlib.crc32(block, checksum)
    return checksum


def _convert_to_json(value: Any) -> Any:
    if isinstance(value, range | Fraction | os.PathLike):
        return str(value)
    if isinstance(value, set | frozenset):
        return sorted(value)
    if isinstance(value, bytes):
        return hashlib.blake2b(value).hexdigest()
    if hasattr(value, "tobytes"):
        return [value.shape, str(value.dtype), value.tobytes()] if value.shape else value.item()
    if isinstance(value, HasHashKey):
        return value.get_hash_key()
    raise TypeError(f"cannot hash a value of type {type(value).__name__}")
