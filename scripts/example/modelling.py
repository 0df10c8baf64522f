"""Meshes built from primitives, and their materials."""

from collections.abc import Sequence
from typing import Any

import bmesh
import bpy
import cv2
import numpy as np
from mathutils import Euler, Matrix, Vector
from numpy.typing import ArrayLike, NDArray
from vidseg.media.colour import decode_srgb

Vector3 = Sequence[float]

TRUTH_PASS_NAME = "truth"
HAZE_COLOUR = "b9cfe6"
HAZE_DISTANCE_METRES = 900.0  # The distance at which the haze reaches its maximum strength.


def parse_colour(hex_code: str) -> NDArray:
    """Return the scene-linear colour of a hexadecimal sRGB code."""
    return decode_srgb(np.frombuffer(bytes.fromhex(hex_code), np.uint8) / 255)


def mix_colours(first: str | NDArray, second: str | NDArray, weight: NDArray) -> NDArray:
    """Interpolate from `first` to `second`, each a hex code or linear colours, by `weight` in [0, 1]."""
    start, end = (parse_colour(colour) if isinstance(colour, str) else colour for colour in (first, second))
    weight = np.clip(weight, 0, 1)[..., None]
    return start * (1 - weight) + end * weight


def generate_noise(
    rng: np.random.Generator, shape: tuple[int, int], cell_counts: tuple[int, int], octave_count: int = 4
) -> NDArray:
    """Return fractal noise with a standard deviation near 1. `cell_counts` is the coarsest octave's shape."""
    layers = (
        rng.standard_normal((cell_counts[0] << n, cell_counts[1] << n)) * 0.55**n for n in range(octave_count)
    )
    return np.sum([cv2.resize(layer, shape[::-1], interpolation=cv2.INTER_CUBIC) for layer in layers], axis=0)


def add_texture_node(tree: Any, colours: NDArray, node_type: str = "ShaderNodeTexImage") -> Any:
    """Add a texture node to `tree` for the (H, W, 3) linear `colours`, bottom row first."""
    height, width = colours.shape[:2]
    image = bpy.data.images.new("texture", width, height, float_buffer=True)
    image.pixels.foreach_set(np.dstack([colours, np.ones((height, width))]).astype(np.float32).ravel())
    node = tree.nodes.new(node_type)
    node.image = image
    return node


def create_material(colour: str | NDArray | None = None, gloss: float = 0.0, metal: float = 0.0) -> Any:
    """Return a material with distance haze. `colour` is a hex code, a texture, or None for vertex colours."""
    material = bpy.data.materials.new("surface")
    material.cycles.emission_sampling = "NONE"
    tree = material.node_tree
    add_node, add_link = tree.nodes.new, tree.links.new
    shader = add_node("ShaderNodeBsdfPrincipled" if gloss else "ShaderNodeBsdfDiffuse")
    if gloss:
        shader.inputs["Roughness"].default_value = 1 - gloss
        shader.inputs["Metallic"].default_value = metal
    if isinstance(colour, str):
        shader.inputs[0].default_value = (*parse_colour(colour), 1)
    elif colour is None:
        add_link(add_node("ShaderNodeVertexColor").outputs[0], shader.inputs[0])
    else:
        texture = add_texture_node(tree, colour)
        texture.extension = "MIRROR"
        add_link(add_node("ShaderNodeTexCoord").outputs["Generated"], texture.inputs[0])
        add_link(texture.outputs[0], shader.inputs[0])
    haze = add_node("ShaderNodeEmission")
    haze_weight = add_node("ShaderNodeMapRange")
    mix_shader = add_node("ShaderNodeMixShader")
    haze.inputs[0].default_value = (*parse_colour(HAZE_COLOUR), 1)
    for name, value in ("From Min", 25), ("From Max", HAZE_DISTANCE_METRES), ("To Max", 0.6):
        haze_weight.inputs[name].default_value = value
    add_link(add_node("ShaderNodeCameraData").outputs["View Distance"], haze_weight.inputs[0])
    for source, target in zip((haze_weight, shader, haze), mix_shader.inputs, strict=True):
        add_link(source.outputs[0], target)
    add_link(mix_shader.outputs[0], tree.nodes["Material Output"].inputs[0])
    truth_output = add_node("ShaderNodeOutputAOV")
    truth_output.aov_name = TRUTH_PASS_NAME
    add_link(add_node("ShaderNodeObjectInfo").outputs["Object Index"], truth_output.inputs["Value"])
    return material


def add_object(
    mesh: Any, location: ArrayLike = (0, 0, 0), z_rotation: float = 0.0, scale: float = 1.0
) -> Any:
    blender_object = bpy.data.objects.new("object", mesh)
    blender_object.location = np.asarray(location, float)
    blender_object.rotation_euler.z = z_rotation
    blender_object.scale = (scale,) * 3
    bpy.context.scene.collection.objects.link(blender_object)
    return blender_object


def create_card_mesh(corners: NDArray, colours: NDArray, material: Any) -> Any:
    """Return separate faces, such as leaves. `corners` is (N, corner count, 3); `colours` broadcast to it."""
    face_count, corner_count = corners.shape[:2]
    faces = np.arange(face_count * corner_count).reshape(face_count, corner_count)
    return create_coloured_mesh(
        corners.reshape(-1, 3), faces, np.broadcast_to(colours, corners.shape), material
    )


def create_coloured_mesh(points: NDArray, faces: NDArray, colours: NDArray, material: Any) -> Any:
    mesh = bpy.data.meshes.new("mesh")
    mesh.from_pydata(points.tolist(), [], faces.tolist())
    values = np.c_[colours.reshape(-1, 3), np.ones(len(points))]
    mesh.color_attributes.new("Color", "FLOAT_COLOR", "POINT").data.foreach_set("color", values.ravel())
    mesh.color_attributes.default_color_name = "Color"
    mesh.materials.append(material)
    return mesh


class MeshBuilder:
    """Combines primitives into one mesh."""

    def __init__(self) -> None:
        self._bmesh = bmesh.new()
        self._mesh = bpy.data.meshes.new("model")

    def add_box(
        self,
        material: Any,
        location: Vector3,
        size: Vector3,
        bevel: float = 0.0,
        rotation: Vector3 = (0, 0, 0),
    ) -> None:
        part = bmesh.new()
        bmesh.ops.create_cube(part, size=1, matrix=Matrix.Diagonal((*size, 1)))
        if bevel:
            bmesh.ops.bevel(part, geom=part.edges[:], offset=bevel, segments=4, profile=0.5, affect="EDGES")
        self._add_part(part, material, Matrix.LocRotScale(location, Euler(rotation), None))

    def add_ellipsoid(self, material: Any, location: Vector3, radii: Vector3 | float) -> None:
        part = bmesh.new()
        bmesh.ops.create_uvsphere(part, u_segments=20, v_segments=12, radius=1)
        self._add_part(part, material, Matrix.LocRotScale(location, None, np.broadcast_to(radii, 3)))

    def add_cylinder(
        self, material: Any, start: Vector3, end: Vector3, radius: float, end_radius: float | None = None
    ) -> None:
        part, axis = bmesh.new(), Vector(end) - Vector(start)
        radii = {"radius1": radius, "radius2": radius if end_radius is None else end_radius}
        bmesh.ops.create_cone(part, cap_ends=True, segments=20, depth=axis.length, **radii)
        self._add_part(
            part, material, Matrix.LocRotScale(Vector(start) + axis / 2, axis.to_track_quat("Z"), None)
        )

    def add_tube(self, material: Any, joints: Sequence[Vector3], radius: float) -> None:
        for index, joint in enumerate(joints):
            self.add_ellipsoid(material, joint, radius)
            if index:
                self.add_cylinder(material, joints[index - 1], joint, radius)

    def add_lathe(
        self,
        material: Any,
        profile: Sequence[tuple[float, float]],
        location: Vector3 = (0, 0, 0),
        rotation: Vector3 = (0, 0, 0),
        sweep_angle: float = 2 * np.pi,
    ) -> None:
        """Revolve a `profile` of (radius, y) points about the y axis, from the x axis upward."""
        part = bmesh.new()
        points = [part.verts.new((radius, y, 0)) for radius, y in profile]
        edges = [part.edges.new(points[index : index + 2]) for index in range(len(points) - 1)]
        bmesh.ops.spin(part, geom=points + edges, axis=(0, -1, 0), angle=sweep_angle, steps=40)
        bmesh.ops.remove_doubles(part, verts=part.verts[:], dist=1e-4)
        self._add_part(part, material, Matrix.LocRotScale(location, Euler(rotation), None))

    def build_mesh(self) -> Any:
        self._bmesh.to_mesh(self._mesh)
        self._mesh.shade_smooth()
        self._mesh.set_sharp_from_angle(angle=0.7)
        return self._mesh

    def _add_part(self, part: Any, material: Any, matrix: Any) -> None:
        if material.name not in self._mesh.materials:
            self._mesh.materials.append(material)
        part.transform(matrix)
        for face in part.faces:
            face.material_index = self._mesh.materials.find(material.name)
        part_mesh = bpy.data.meshes.new("part")
        part.to_mesh(part_mesh)
        self._bmesh.from_mesh(part_mesh)
        bpy.data.meshes.remove(part_mesh)
