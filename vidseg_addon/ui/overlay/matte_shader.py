"""The shader that draws one matte over the footage, in each overlay mode."""

from functools import cache

import gpu
import numpy as np
from gpu_extras.batch import batch_for_shader

from ...clip.viewport import ViewportTransform
from .primitives import Colour
from .textures import MatteTexture

OVERLAY_MODES = ("TINT", "OUTLINE", "MATTE", "CUTOUT")  # The index is the shader's `mode` uniform.
LENS_MESH_CELLS = 48  # Per side of the mesh that warps the matte to match Render Undistorted.

VERTEX_SOURCE = """
void main() {
    footage_uv = uv;
    gl_Position = projection * vec4(pos, 0.0, 1.0);
}
"""

FRAGMENT_SOURCE = """
float sample_matte(vec2 position) {
    return texture(matte, (position - box.xy) / box.zw).r;
}

void main() {
    vec2 step_x = dFdx(footage_uv) * scale, step_y = dFdy(footage_uv) * scale;
    bool in_image = all(greaterThanEqual(footage_uv, vec2(0.0)))
        && all(lessThanEqual(footage_uv, vec2(1.0)));
    float alpha = in_image ? sample_matte(footage_uv) : 0.0;
    if (mode == 2) {
        result = vec4(vec3(alpha), colour.a);
    } else if (mode == 3) {
        vec2 square = floor(gl_FragCoord.xy / (10.0 * scale));
        result = vec4(vec3(mod(square.x + square.y, 2.0) < 1.0 ? 0.25 : 0.4), (1.0 - alpha) * colour.a);
    } else {
        vec4 neighbours = vec4(
            sample_matte(footage_uv + step_x), sample_matte(footage_uv - step_x),
            sample_matte(footage_uv + step_y), sample_matte(footage_uv - step_y));
        float minimum = min(min(neighbours.x, neighbours.y), min(neighbours.z, neighbours.w));
        float maximum = max(max(neighbours.x, neighbours.y), max(neighbours.z, neighbours.w));
        float edge = in_image && minimum < 0.5 && maximum >= 0.5 ? 1.0 : 0.0;
        result = vec4(colour.rgb, mode == 1 ? edge : max(alpha, edge * 2.0) * colour.a);
    }
}
"""


def draw_matte(
    transform: ViewportTransform, matte: MatteTexture, mode: str, colour: Colour, ui_scale: float
) -> None:
    cell_count = LENS_MESH_CELLS if transform.is_undistorted else 1
    grid_coordinates = np.linspace(0, 1, cell_count + 1)
    displayed_points = np.stack(np.meshgrid(grid_coordinates, grid_coordinates), -1).reshape(-1, 2)
    corners = np.arange(len(displayed_points)).reshape(cell_count + 1, -1)[:-1, :-1].reshape(-1, 1)
    triangle_offsets = np.array([0, 1, cell_count + 2, 0, cell_count + 2, cell_count + 1])
    indices = (corners + triangle_offsets).reshape(-1, 3).astype(np.int32)
    attributes = {
        "pos": transform.origin + transform.size * displayed_points,
        "uv": transform.apply_distortion(displayed_points),
    }
    shader = _compile_shader()
    projection = gpu.matrix.get_projection_matrix() @ gpu.matrix.get_model_view_matrix()
    shader.uniform_float("projection", projection)
    shader.uniform_float("box", matte.box)
    shader.uniform_float("colour", colour)
    shader.uniform_float("scale", ui_scale)
    shader.uniform_int("mode", OVERLAY_MODES.index(mode))
    shader.uniform_sampler("matte", matte.texture)
    attributes = {name: values.astype(np.float32) for name, values in attributes.items()}
    batch_for_shader(shader, "TRIS", attributes, indices=indices).draw(shader)


@cache
def _compile_shader() -> gpu.types.GPUShader:
    interface = gpu.types.GPUStageInterfaceInfo("vidseg_matte")
    interface.smooth("VEC2", "footage_uv")
    info = gpu.types.GPUShaderCreateInfo()
    for uniform_type, name in (
        ("MAT4", "projection"),
        ("VEC4", "box"),
        ("VEC4", "colour"),
        ("FLOAT", "scale"),
        ("INT", "mode"),
    ):
        info.push_constant(uniform_type, name)
    info.sampler(0, "FLOAT_2D", "matte")
    info.vertex_in(0, "VEC2", "pos")
    info.vertex_in(1, "VEC2", "uv")
    info.vertex_out(interface)
    info.fragment_out(0, "VEC4", "result")
    info.vertex_source(VERTEX_SOURCE)
    info.fragment_source(FRAGMENT_SOURCE)
    return gpu.shader.create_from_info(info)


def unregister() -> None:
    _compile_shader.cache_clear()
