"""The typed content of `shot.json`. Standard library only, so Blender imports it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import Any, TypeVar

from ..core.errors import InputError
from ..core.frame_ranges import decode_frame_ranges, encode_frame_ranges
from ..core.limits import MAX_OBJECTS
from ..core.settings import EdgeSettings, TrackSettings
from .prompt_record import PromptRecord

FORMAT = "vidseg"  # Distinguishes our shot.json from a pipeline's own file of that name.
VERSION = 1
DEFAULT_FRAME_RATE = 24

Json = dict[str, Any]
Value = TypeVar("Value")


@dataclass(frozen=True)
class ShotObject:
    """An object of the shot. `index` is its value in the label images.

    `edges` is None if the object has the edge settings of the shot.
    """

    index: int
    name: str
    independent: bool = False
    edges: EdgeSettings | None = None

    @classmethod
    def from_json(cls, stored: Json) -> "ShotObject":
        if not 1 <= _check_type(stored["index"], int) <= MAX_OBJECTS:
            raise ValueError(stored["index"])
        edges = EdgeSettings.from_json(_check_type(stored["edges"], dict)) if stored.get("edges") else None
        return cls(stored["index"], _check_type(stored["name"], str), bool(stored.get("independent")), edges)

    def to_json(self) -> Json:
        edge_keys = {"edges": self.edges.to_json()} if self.edges else {}
        return {"index": self.index, "name": self.name, "independent": self.independent, **edge_keys}

    def get_hash_key(self) -> object:
        edge_keys = {"edges": self.edges} if self.edges else {}
        return ["ShotObject", self.to_json() | {"index": float(self.index)} | edge_keys]


@dataclass(frozen=True)
class FootageSignature:
    """Hashes of a clip's files, from the cheapest to compute to the most reliable.

    `version_hash` covers their sizes and modification times, and `sample_hash` their content, which is
    sampled for large footage. `content_hash` also covers the edits that the sizes and samples can miss.
    """

    version_hash: str
    sample_hash: str
    content_hash: str

    @classmethod
    def from_json(cls, stored: Json) -> "FootageSignature":
        return cls(*(_check_type(stored[key], str) for key in ("versions", "samples", "content")))

    def to_json(self) -> Json:
        return {"versions": self.version_hash, "samples": self.sample_hash, "content": self.content_hash}


@dataclass(frozen=True)
class SourceInfo:
    """The clip that the results were computed from. `relative_path` starts at the result directory."""

    path: str
    relative_path: str
    colorspace: str | None
    fingerprint: str
    frames: range
    size: tuple[int, int]
    rate: Fraction
    pixel_aspect: Fraction
    is_float: bool
    signature: FootageSignature | None = None  # The first release stored none.

    @classmethod
    def from_json(cls, stored: Json) -> "SourceInfo":
        first, last = (_check_type(frame, int) for frame in stored["frames"])
        return cls(
            _check_type(stored["path"], str),
            _check_type(stored["relative_path"], str),
            _check_type(stored["colorspace"], str) if stored.get("colorspace") is not None else None,
            _check_type(stored["fingerprint"], str),
            range(first, last + 1),
            (_check_type(stored["width"], int), _check_type(stored["height"], int)),
            Fraction(stored.get("rate") or DEFAULT_FRAME_RATE),
            Fraction(stored.get("pixel_aspect") or 1).limit_denominator(10**6),
            bool(stored.get("is_float")),
            FootageSignature.from_json(stored["signature"]) if stored.get("signature") else None,
        )

    def to_json(self) -> Json:
        return {
            "path": self.path,
            "relative_path": self.relative_path,
            "colorspace": self.colorspace,
            "fingerprint": self.fingerprint,
            "frames": [self.frames.start, self.frames.stop - 1],
            "width": self.size[0],
            "height": self.size[1],
            "rate": str(self.rate),
            "pixel_aspect": float(self.pixel_aspect),
            "is_float": self.is_float,
            "signature": self.signature and self.signature.to_json(),
        }


@dataclass
class SegmentationProgress:
    """The state of each source frame. `fingerprint` identifies the footage that was segmented."""

    input_hash: str = ""  # Changes whenever a matte does, for the results that are computed from mattes.
    fingerprint: str = ""
    solved: frozenset[int] = frozenset()
    stale: frozenset[int] = frozenset()
    locked: frozenset[int] = frozenset()
    keyframes: tuple[int, ...] = ()
    uncertain_frames: tuple[int, ...] = ()  # The most uncertain first.
    outdated: frozenset[int] = frozenset()  # The locked frames that become stale when they are unlocked.
    prompt_hash: str = ""  # The first release stored none.
    record: PromptRecord = field(default_factory=PromptRecord)
    generation: int = 0  # The number of times that the user has discarded the tracks.
    checksums: dict[int, int] = field(default_factory=dict)  # Of each frame's mattes when it was solved.

    @property
    def tracked(self) -> frozenset[int]:
        return self.solved | self.stale

    @classmethod
    def from_json(cls, stored: Json) -> "SegmentationProgress":
        return cls(
            _check_type(stored.get("stamp", ""), str),
            _check_type(stored.get("fingerprint", ""), str),
            decode_frame_ranges(stored.get("solved", [])),
            decode_frame_ranges(stored.get("stale", [])),
            decode_frame_ranges(stored.get("locked", [])),
            tuple(_check_type(frame, int) for frame in stored.get("keys", [])),
            tuple(_check_type(frame, int) for frame in stored.get("doubtful", [])),
            decode_frame_ranges(stored.get("outdated" if "outdated" in stored else "locked", [])),
            _check_type(stored.get("prompts", ""), str),
            PromptRecord.from_json(stored.get("host", {})),
            _check_type(stored.get("generation", 0), int),
            {int(frame): _check_type(value, int) for frame, value in stored.get("checksums", {}).items()},
        )

    def to_json(self) -> Json:
        return {
            "stamp": self.input_hash,
            "fingerprint": self.fingerprint,
            "locked": encode_frame_ranges(self.locked),
            "keys": list(self.keyframes),
            "doubtful": list(self.uncertain_frames),
            "solved": encode_frame_ranges(self.solved),
            "stale": encode_frame_ranges(self.stale),
            "outdated": encode_frame_ranges(self.outdated),
            "prompts": self.prompt_hash,
            "host": self.record.to_json(),
            "generation": self.generation,
            "checksums": {str(frame): self.checksums[frame] for frame in sorted(self.checksums)},
        }


@dataclass
class Manifest:
    """A new result directory has the default values.

    `style_settings` (by layer), `region_settings` and `region_progress` are only written, for other tools.
    """

    objects: list[ShotObject] = field(default_factory=list)
    source: SourceInfo | None = None
    track_settings: TrackSettings | None = None
    edge_settings: EdgeSettings | None = None
    segmentation: SegmentationProgress = field(default_factory=SegmentationProgress)
    region_settings: Json | None = None
    region_progress: tuple[range, list[int]] | None = None  # The analysed frames, and each scene's first.
    style_settings: dict[str, Json] = field(default_factory=dict)

    @classmethod
    def from_json(cls, document: Any, path: Path) -> "Manifest":
        """Decode the content of the file `path`. Raise InputError if it is not a valid manifest."""
        if not isinstance(document, dict) or document.get("format") != FORMAT:
            raise InputError(f"{path} is damaged or is not VidSeg's: move it away, or use another directory")

        def decode_section(key: str, default: Any, decode: Callable[[Any], Value]) -> Value:
            try:
                return decode(document.get(key, default))
            except (ArithmeticError, AttributeError, InputError, KeyError, TypeError, ValueError):
                raise InputError(
                    f'"{key}" in {path} is damaged: restore that file, or delete it and lock the frames again'
                ) from None

        if (version := decode_section("version", None, lambda stored: _check_type(stored, int))) > VERSION:
            raise InputError(f"{path} is from a newer VidSeg (format {version}): update VidSeg")
        return cls(
            decode_section(
                "objects", [], lambda stored: list(map(ShotObject.from_json, _check_type(stored, list)))
            ),
            decode_section("source", None, SourceInfo.from_json) if "source" in document else None,
            *decode_section("settings", {}, _decode_segment_settings),
            decode_section(
                "progress", {}, lambda stored: SegmentationProgress.from_json(stored.get("segment", {}))
            ),
        )

    def update_json(self, document: Json) -> None:
        """Write this manifest into `document`, keeping the keys that it does not define."""
        settings, progress = document["settings"], document["progress"]
        document["objects"] = [entry.to_json() for entry in self.objects]
        if self.source:
            document["source"] = self.source.to_json()
        if self.track_settings and self.edge_settings:
            settings["segment"] = self.track_settings.to_json() | {"edges": self.edge_settings.to_json()}
        if self.segmentation != SegmentationProgress():
            progress["segment"] = self.segmentation.to_json()
        if self.region_settings:
            settings["regions"] = self.region_settings
        if self.region_progress:
            frames, scene_starts = self.region_progress
            progress["regions"] = {"analysed": [frames[0], frames[-1]], "scenes": scene_starts}
        settings.update(self.style_settings)


def create_empty_document() -> Json:
    return {"format": FORMAT, "version": VERSION, "objects": [], "settings": {}, "progress": {}}


def _decode_segment_settings(settings: Json) -> tuple[TrackSettings | None, EdgeSettings | None]:
    if (stored := settings.get("segment")) is None:
        return None, None
    return TrackSettings.from_json(stored), EdgeSettings.from_json(stored.get("edges", {}))


def _check_type(value: Any, expected_type: type[Value]) -> Value:
    if type(value) is not expected_type or (expected_type is str and "\0" in str(value)):
        raise TypeError(value)
    return value
