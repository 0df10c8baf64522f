"""Drawing of filled 2D shapes, in region pixels."""

from collections.abc import Sequence
from functools import cache

import gpu
import numpy as np
from gpu_extras.batch import batch_for_shader

Colour = Sequence[float]

PATTERN_FRAGMENT_SOURCE = """
void main() {
    vec2 position = gl_FragCoord.xy / scale;
    float phase = is_dotted ? 1.2 * length(mod(position, 8.0) - 4.0) : mod(position.x + position.y, 7.0);
    result = phase < 2.0 ? colour : vec4(0.0, 0.0, 0.0, phase < 3.0 ? 1.0 : 0.0);
}
"""
DISC_SEGMENT_COUNT = 16
_ANGLES = np.linspace(0, 2 * np.pi, DISC_SEGMENT_COUNT + 1)
_UNIT_CIRCLE = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
_CENTRES = np.zeros((DISC_SEGMENT_COUNT, 2))
_DISC_TRIANGLES = np.stack([_CENTRES, _UNIT_CIRCLE[:-1], _UNIT_CIRCLE[1:]], axis=1).reshape(-1, 2)


def draw_triangles(vertices: np.ndarray, colour: Colour) -> None:
    shader = gpu.shader.from_builtin("UNIFORM_COLOR")
    shader.uniform_float("color", colour)
    batch_for_shader(shader, "TRIS", {"pos": vertices.reshape(-1, 2).astype(np.float32)}).draw(shader)


def draw_rectangles(boxes: Sequence[Sequence[float]], colour: Colour) -> None:
    """Draw `boxes`, each given as (left, bottom, right, top)."""
    if len(boxes):
        draw_triangles(np.array(boxes)[:, [0, 1, 2, 1, 2, 3, 0, 1, 2, 3, 0, 3]], colour)


def draw_polyline(points: np.ndarray, radius: float, colour: Colour) -> None:
    """Draw (N, 2) `points` with round caps and joins. The triangles overlap, so use an opaque `colour`."""
    draw_triangles(_triangulate_polyline(points, radius), colour)


def draw_patterned_polyline(
    points: np.ndarray, radius: float, colour: Colour, ui_scale: float, is_dotted: bool
) -> None:
    """Like `draw_polyline`, in dots or diagonal stripes through which the image stays visible."""
    shader = _compile_pattern_shader()
    shader.uniform_float(
        "projection", gpu.matrix.get_projection_matrix() @ gpu.matrix.get_model_view_matrix()
    )
    shader.uniform_float("colour", colour)
    shader.uniform_float("scale", ui_scale)
    shader.uniform_bool("is_dotted", is_dotted)
    batch_for_shader(shader, "TRIS", {"pos": _triangulate_polyline(points, radius).astype(np.float32)}).draw(
        shader
    )


@cache
def _compile_pattern_shader() -> gpu.types.GPUShader:
    info = gpu.types.GPUShaderCreateInfo()
    for uniform_type, name in (
        ("MAT4", "projection"),
        ("VEC4", "colour"),
        ("FLOAT", "scale"),
        ("BOOL", "is_dotted"),
    ):
        info.push_constant(uniform_type, name)
    info.vertex_in(0, "VEC2", "pos")
    info.fragment_out(0, "VEC4", "result")
    info.vertex_source("void main() { gl_Position = projection * vec4(pos, 0.0, 1.0); }")
    info.fragment_source(PATTERN_FRAGMENT_SOURCE)
    return gpu.shader.create_from_info(info)


def _triangulate_polyline(points: np.ndarray, radius: float) -> np.ndarray:
    starts, ends = points[:-1], points[1:]
    tangents = ends - starts
    lengths = np.linalg.norm(tangents, axis=1, keepdims=True).clip(1e-6)
    offsets = tangents[:, ::-1] * (1, -1) * radius / lengths
    corners = [starts - offsets, starts + offsets, ends + offsets, ends - offsets]
    quads = np.stack([corners[index] for index in (0, 1, 2, 0, 2, 3)], 1)
    discs = points[:, None] + _DISC_TRIANGLES * radius
    return np.vstack([quads.reshape(-1, 2), discs.reshape(-1, 2)])


def draw_points(points: np.ndarray, radius: float, colours: np.ndarray) -> None:
    """Draw a square at each of (N, 2) `points`, in its row of (N, 4) `colours`."""
    shader = gpu.shader.from_builtin("SMOOTH_COLOR")
    square = radius * np.array([(-1, -1), (1, -1), (1, 1), (-1, -1), (1, 1), (-1, 1)])
    vertices = (points[:, None] + square).reshape(-1, 2).astype(np.float32)
    attributes = {"pos": vertices, "color": colours.repeat(len(square), 0).astype(np.float32)}
    batch_for_shader(shader, "TRIS", attributes).draw(shader)


def unregister() -> None:
    _compile_pattern_shader.cache_clear()
