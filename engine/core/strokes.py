"""Strokes and their validation. Standard library only, so Blender imports it."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from numbers import Real
from typing import Any

from . import limits
from .documents import format_value
from .errors import InputError
from .setting_spec import check_choice

BACKGROUND = "background"
MIN_POINT_COUNTS = {"line": 1, "lasso": 3, "box": 2, "paint": 1, "soft_edge": 1}
KINDS = tuple(MIN_POINT_COUNTS)
UNTRACKED_KINDS = ("paint", "soft_edge")
DEFAULT_SOFT_EDGE_RADIUS = 0.02  # Of the image width.

Point = tuple[float, float]


@dataclass(frozen=True)
class Stroke:
    """A prompt that assigns pixels of one source frame to `object`.

    `points` are (x, y) from 0 to 1, from the top left of the image as displayed, and `radius` is a fraction
    of the image width. A `lasso` is the area that its points enclose; a `box` is their bounding box. A
    `paint` stroke sets exactly the pixels that it covers, on its frame only. A `soft_edge` stroke assigns no
    pixels: it marks a band that follows the object, in which its edge is matted. A background stroke with a
    `target` applies to that object alone.
    """

    frame: int
    object: str
    points: tuple[Point, ...]
    radius: float = 0.0
    kind: str = "line"
    target: str | None = None

    def __post_init__(self) -> None:
        check_choice("kind", self.kind, KINDS)
        # Equal strokes must have equal hashes, whether their values were lists, arrays or integers.
        vars(self).update(
            frame=normalize_frame(self.frame),
            object=normalize_object_name(self.object),
            points=_normalize_points(self.points),
            radius=_normalize_radius(self.radius),
            target=None if self.target is None else normalize_object_name(self.target),
        )
        if self.is_soft_edge:
            vars(self).update(radius=self.radius or DEFAULT_SOFT_EDGE_RADIUS)
            if self.is_background:
                raise InputError(
                    f'a soft_edge stroke is on "{BACKGROUND}": set its object to the one whose edge is soft'
                )
        if self.target and not self.is_background:
            raise InputError(
                f"a stroke on {format_value(self.object)} has the target {format_value(self.target)}: "
                f'remove the target, or set the object to "{BACKGROUND}"'
            )
        min_point_count = MIN_POINT_COUNTS[self.kind]
        if len(self.points) < min_point_count:
            raise InputError(
                f"a {self.kind} stroke has {len(self.points)} points: it needs at least {min_point_count}"
            )

    @property
    def is_background(self) -> bool:
        return self.object.lower() == BACKGROUND

    @property
    def is_area(self) -> bool:
        """Whether the points enclose an area, instead of being the path of a brush."""
        return self.kind in ("lasso", "box")

    @property
    def is_soft_edge(self) -> bool:
        return self.kind == "soft_edge"

    @property
    def is_tracked(self) -> bool:
        """Whether the stroke selects or corrects the masks that are tracked."""
        return self.kind not in UNTRACKED_KINDS

    def get_hash_key(self) -> Any:
        return ["Stroke", self.to_json() | {"frame": float(self.frame)}]

    def to_json(self) -> dict[str, Any]:
        """Return the stroke's entry in a strokes file."""
        return {
            "frame": self.frame,
            "object": self.object,
            "points": self.points,
            "radius": self.radius,
            "kind": self.kind,
        } | ({"target": self.target} if self.target else {})


def check_strokes(strokes: Sequence[Stroke], shot_frames: range) -> None:
    """Raise InputError if `strokes` exceed the limits, or if one is outside `shot_frames` or the image."""
    check_stroke_limits(strokes)
    for number, stroke in enumerate(strokes, 1):
        label = format_stroke_label(number, stroke)
        if stroke.frame not in shot_frames:
            raise InputError(
                f"{label} is outside the shot: use a frame from {shot_frames[0]} to {shot_frames[-1]}"
            )
        if not intersects_image(stroke):
            raise InputError(
                f"{label} is entirely outside the image: delete it, or specify its points "
                "as fractions from 0 to 1, not as pixels"
            )


def format_stroke_label(number: int, stroke: Stroke) -> str:
    """Return the name of `stroke` in an error message. `number` counts from 1."""
    return f"stroke {number} ({format_value(stroke.object)}, frame {stroke.frame})"


def normalize_object_name(value: object) -> str:
    """Validate `value` as an object name, and return it stripped and in Unicode form NFC."""
    if type(value) is int:
        value = str(value)
    if not isinstance(value, str) or not value.strip():
        raise InputError(f'the object name is {format_value(value)}: use a non-empty string, such as "bear"')
    if len(value) > limits.MAX_NAME_CHARACTERS:
        raise InputError(
            f"the name {format_value(value)} is too long: use at most {limits.MAX_NAME_CHARACTERS} characters"
        )
    if any(unicodedata.category(character) == "Cs" or character == "\0" for character in value):
        raise InputError(f"the name {format_value(value)} contains a null or surrogate character: remove it")
    return unicodedata.normalize("NFC", value.strip())


def intersects_image(stroke: Stroke) -> bool:
    low, high = -stroke.radius, 1 + stroke.radius
    points = stroke.points
    if stroke.kind == "box":
        return all(
            min(coordinates) <= high and max(coordinates) >= low for coordinates in zip(*points, strict=True)
        )
    path = (*points, points[0] if stroke.kind == "lasso" else points[-1])
    if any(_intersects_square(start, end, low, high) for start, end in pairwise(path)):
        return True
    return stroke.kind == "lasso" and _contains_point(path, (0.5, 0.5))


def _intersects_square(start: Point, end: Point, low: float, high: float) -> bool:
    """Return whether the segment intersects the square from `low` to `high` (Liang-Barsky clipping)."""
    t_enter, t_exit = 0.0, 1.0
    for a, b in zip(start, end, strict=True):
        if max(a, b) < low or min(a, b) > high:
            return False
        if a != b:
            t_near, t_far = sorted(((low - a) / (b - a), (high - a) / (b - a)))
            t_enter, t_exit = max(t_enter, t_near), min(t_exit, t_far)
    return t_enter <= t_exit


def _contains_point(polygon: Sequence[Point], point: Point) -> bool:
    """Return whether the closed `polygon` contains `point`, by the even-odd rule."""
    x, y = point
    crossing_count = sum(
        (ay > y) != (by > y) and x < ax + (y - ay) * (bx - ax) / (by - ay)
        for (ax, ay), (bx, by) in pairwise(polygon)
    )
    return crossing_count % 2 == 1


def check_stroke_limits(strokes: Sequence[Stroke]) -> None:
    limits.check_count("strokes", len(strokes), limits.MAX_STROKES)
    limits.check_count(
        "stroke points", sum(len(stroke.points) for stroke in strokes), limits.MAX_STROKE_POINTS
    )
    check_object_names(stroke.object for stroke in strokes if not stroke.is_background)


def is_number(value: object) -> bool:
    return type(value) is float or (isinstance(value, Real) and not isinstance(value, bool))


def normalize_frame(value: Any) -> int:
    if not is_number(value) or not abs(value) < 2**63 or value != int(value):
        raise InputError(f"the frame is {format_value(value)}: use an integer")
    return int(value)


def _normalize_radius(value: Any) -> float:
    if not is_number(value) or not 0 <= value <= 1:
        raise InputError(
            f"the radius is {format_value(value)}: use a fraction of the image width, from 0 to 1"
        )
    return float(value)


def _normalize_points(value: Any) -> tuple[Point, ...]:
    try:
        points = [(x, y) for x, y in value]
    except (TypeError, ValueError):
        raise InputError(
            f"the points are {format_value(value)}: use a list of pairs, such as [[0.3, 0.5]]"
        ) from None
    limits.check_count("stroke points", len(points), limits.MAX_STROKE_POINTS)
    for point in points:
        if not all(
            is_number(coordinate) and abs(coordinate) <= limits.MAX_COORDINATE for coordinate in point
        ):
            raise InputError(
                f"the point {format_value(list(point))} is not a position near the image: "
                "use two fractions from 0 to 1, not pixels"
            )
    return tuple((float(x), float(y)) for x, y in points)


def check_object_names(names: Iterable[str]) -> None:
    """Reject too many `names`, or two that would share a matte directory on Windows and macOS."""
    names_by_casefold: dict[str, str] = {}
    for name in names:
        first_spelling = names_by_casefold.setdefault(name.casefold(), name)
        if first_spelling != name:
            raise InputError(
                f"the objects {format_value(first_spelling)} and {format_value(name)} differ only in "
                "letter case: use one spelling if they are the same object, or rename one"
            )
    limits.check_count("objects", len(names_by_casefold), limits.MAX_OBJECTS)
