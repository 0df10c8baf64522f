"""The protocol between a host and its worker. Standard library only, so Blender imports it.

Messages are pickles, as in `multiprocessing`: they pass only through the pipes between a process and
its own child, and both run the same copy of the engine.
"""

import io
import pickle
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import IO, Any

ENGINE_PACKAGE = __name__.removesuffix(".worker.messages")
# The engine is `vidseg` in the worker, and a sub-package of the extension in Blender.
ENGINE_PACKAGE_PATTERN = re.compile(r"^(?:vidseg|.+\.engine)(?=\.)")
LENGTH_HEADER = struct.Struct("<Q")
PICKLE_PROTOCOL = 5  # The newest that every supported Python version reads.


class Operation(Enum):
    """The engine functions that a host can call. `operations.py` maps each to its function."""

    PRECOMPUTE_FRAME = auto()
    PREVIEW_FRAME = auto()
    COMPUTE_TRAJECTORIES = auto()
    TRACK_RANGES = auto()
    CHANGE_LOCKS = auto()
    RENAME_OBJECTS = auto()
    EXPORT_MATTES = auto()
    FIT_SHAPES = auto()
    STYLIZE_CLIP = auto()
    FETCH_WEIGHTS = auto()


@dataclass(frozen=True)
class Call:
    """A request to run `operation` with the keyword `arguments` and a `progress` callback."""

    call_id: int
    operation: Operation
    arguments: dict[str, Any]


@dataclass(frozen=True)
class Cancel:
    call_id: int


@dataclass(frozen=True)
class Reply:
    """A call's progress `Event` or, if `is_final`, its return value or exception."""

    call_id: int
    value: Any
    is_final: bool = False


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        # Only Python 3.13 defines the path classes in a private module.
        module = (
            "pathlib" if module == "pathlib._local" else ENGINE_PACKAGE_PATTERN.sub(ENGINE_PACKAGE, module)
        )
        return super().find_class(module, name)


def send_message(pipe: IO[bytes], message: Call | Cancel | Reply) -> None:
    data = pickle.dumps(message, PICKLE_PROTOCOL)
    pipe.write(LENGTH_HEADER.pack(len(data)) + data)
    pipe.flush()


def read_packets(pipe: IO[bytes]) -> Iterator[bytes]:
    """Yield the payload of each complete message until `pipe` is closed."""
    while len(header := pipe.read(LENGTH_HEADER.size)) == LENGTH_HEADER.size:
        (length,) = LENGTH_HEADER.unpack(header)
        if len(data := pipe.read(length)) == length:
            yield data


def decode_packet(packet: bytes) -> Any:
    return _Unpickler(io.BytesIO(packet)).load()
