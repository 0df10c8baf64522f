"""A farm track along x, between a meadow and lavender, with hills at greater y."""

from typing import Any

import bpy
import numpy as np
from mathutils import Vector
from numpy.typing import NDArray

from .modelling import (
    MeshBuilder,
    add_object,
    add_texture_node,
    create_card_mesh,
    create_coloured_mesh,
    create_material,
    generate_noise,
    mix_colours,
    parse_colour,
)

TRACK_HALF_WIDTH_METRES = 1.5
FIELD_COLOURS = ("d9ae45", "8fae3c", "e6c35c", "5f8f35", "c99a3e", "a5b545", "8a6fb5")
SUN_DIRECTION = (0.25, -0.72, 0.62)


def compute_terrain_height(x: Any, y: Any) -> Any:
    """Return the terrain's z, which is 0 near the track and rises in hills with y."""
    distance = np.clip((y - 14) / 150, 0, None)
    waves = np.sin(x / 33 + y / 47 + 1) + 0.7 * np.sin(x / 71 - y / 29) + 0.4 * np.sin(x / 17 + 2)
    ridge = np.clip((y - 330) / 250, 0, 1) * (
        22 + 13 * np.sin(x / 95) + 6 * np.sin(x / 37 + 1) + 2 * np.sin(x / 13)
    )
    return np.minimum(distance, 1) ** 1.2 * (5 + 3 * waves) + 3 * distance + ridge


class Landscape:
    def __init__(self, foreground_tree_position: tuple[float, float]) -> None:
        self._rng = np.random.default_rng(5)
        self._vertex_colour_material, self._wood_material = create_material(), create_material("7a5c40")
        self._add_sky()
        self._add_ground()
        self._add_meadow()
        self._add_lavender()
        self._add_trees(foreground_tree_position)
        self._add_farm()

    def _add_on_terrain(self, mesh: Any, x: float, y: float, scale: float = 1.0) -> None:
        add_object(mesh, (x, y, compute_terrain_height(x, y)), self._rng.uniform(0, 2 * np.pi), scale)

    def _add_sky(self) -> None:
        shape = 1024, 2048
        elevation = np.linspace(-1, 1, shape[0])[:, None] * np.ones(shape)
        sky = mix_colours("e4ecee", "4f97e0", np.abs(elevation / 0.17) ** 0.7)
        falloff = 2 * np.clip(np.abs(elevation - 0.11) - 0.06, 0, 0.3) * 8
        cloud_density = generate_noise(self._rng, shape, (64, 44), 5) - 0.45 - falloff
        brightness = 0.6 + 0.9 * (cloud_density - np.roll(cloud_density, -3, axis=0))
        sky = mix_colours(sky, mix_colours("bfcde3", "fffaf0", brightness), cloud_density * 2.2)
        world = bpy.context.scene.world = bpy.data.worlds.new("sky")
        tree = world.node_tree
        texture = add_texture_node(
            tree, mix_colours(sky, "b5c8e6", (elevation - 0.3) * 5), "ShaderNodeTexEnvironment"
        )
        tree.links.new(texture.outputs[0], tree.nodes["Background"].inputs[0])
        world.cycles.sampling_method = "NONE"
        light = bpy.data.lights.new("sun", "SUN")
        light.energy, light.color, light.angle = 3.3, (1.0, 0.87, 0.68), 0.02
        add_object(light).rotation_euler = Vector(SUN_DIRECTION).to_track_quat("Z").to_euler()

    def _add_ground(self) -> None:
        rng, column_count, row_count = self._rng, 420, 260
        y = np.geomspace(4, 620, row_count)[:, None] * np.ones(column_count)
        x = np.linspace(-1.3, 0.6, column_count) * (y + 22)
        seeds = np.c_[rng.uniform(-1.3, 0.6, 70), rng.uniform(3.3, 6.2, 70)]
        jitter = 0.01 * generate_noise(rng, x.shape, (9, 9), 2)[..., None]
        field_coordinates = np.dstack([x / (y + 22), np.log(y)]) + jitter
        field_indices = np.linalg.norm(field_coordinates[:, :, None] - seeds, axis=3).argmin(axis=2)
        palette = np.array([parse_colour(hex_code) for hex_code in FIELD_COLOURS])
        colours = palette[field_indices % len(palette)]
        colours = mix_colours(mix_colours("7a8040", "dfb54c", y - 17), colours, (y - 45) / 3)
        brightness = 0.8 + 0.07 * generate_noise(rng, x.shape, (40, 40), 3)
        colours = mix_colours(colours, "4f7a70", (y - 300) / 60) * brightness[..., None]
        vertex_indices = np.arange(row_count * column_count).reshape(row_count, column_count)
        corner_indices = vertex_indices[:-1, :-1].reshape(-1, 1)
        faces = corner_indices + np.array([0, 1, column_count + 1, column_count])
        vertices = np.dstack([x, y, compute_terrain_height(x, y)]).reshape(-1, 3)
        hills = create_coloured_mesh(vertices, faces, colours, self._vertex_colour_material)
        hills.shade_smooth()
        add_object(hills)

        shape = 1024, 2560
        texture_y = np.linspace(-8, 8, shape[0])[:, None]
        track_distance = np.abs(texture_y + 0.09 * generate_noise(rng, shape, (12, 30), 5))
        dirt = mix_colours("b08d5e", "d6bb8c", 0.6 + 0.25 * generate_noise(rng, shape, (60, 24), 5))
        dirt = mix_colours(dirt, "8f7550", np.exp(-(((track_distance - 0.7) / 0.13) ** 2)) * 0.5)
        dirt *= 1 + 0.08 * generate_noise(rng, shape, (256, 640), 2)[..., None]
        grass = mix_colours("55792a", "93a53c", 0.5 + 0.3 * generate_noise(rng, shape, (16, 40), 5))
        grass_weight = np.maximum((track_distance - TRACK_HALF_WIDTH_METRES) * 6, (0.2 - track_distance) * 3)
        builder = MeshBuilder()
        builder.add_box(
            create_material(mix_colours(dirt, grass, grass_weight)), (-8, 0, -0.05), (56, 16, 0.104)
        )
        add_object(builder.build_mesh())

    def _generate_blades(
        self, count: int, radius: float, height: float, root_colour: str, tip_colour: str, tilt: float = 0.3
    ) -> tuple[NDArray, NDArray]:
        """Return `count` grass triangles within about `radius` of the origin, and their colours."""
        rng = self._rng
        roots = rng.normal(0, radius / 2, (count, 3)) * (1, 1, 0)
        half_widths = rng.normal(0, 0.011, (count, 3)) * (1, 1, 0)
        tips = roots + (rng.normal(0, tilt, (count, 3)) * (1, 1, 0.6) + (0, 0, 1)) * height
        corner_colours = [parse_colour(hex_code) for hex_code in (root_colour, root_colour, tip_colour)]
        colours = np.array(corner_colours) * rng.uniform(0.7, 1.2, (count, 1, 1))
        return np.stack([roots - half_widths, roots + half_widths, tips], axis=1), colours

    def _add_meadow(self) -> None:
        rng = self._rng
        tufts = [
            create_card_mesh(
                *self._generate_blades(260, 0.4, height, root_colour, tip_colour),
                self._vertex_colour_material,
            )
            for height, root_colour, tip_colour in (
                (0.15, "5f8a2a", "b4cc50"),
                (0.2, "6b8f2c", "d4cf68"),
                (0.12, "4f8028", "94bd42"),
            )
        ]
        for x, y in rng.uniform((-22, TRACK_HALF_WIDTH_METRES + 0.3), (11, 6.5), (2600, 2)):
            tuft = tufts[rng.integers(3)]
            is_behind_track = y < 3.6 and rng.random() < 0.5
            self._add_on_terrain(tuft, x, y if is_behind_track else -y, rng.uniform(0.7, 1.25))
        stalk = create_material("6b8f2c")
        for petal_colour, centre_colour, count in (
            ("f2f0e6", "f0b820", 420),
            ("f7c81e", "c77f12", 260),
            ("e8321c", "2a1c1c", 170),
        ):
            builder = MeshBuilder()
            builder.add_cylinder(stalk, (0, 0, 0), (0.03, 0, 0.27), 0.004)
            builder.add_ellipsoid(create_material(petal_colour), (0.03, 0, 0.27), (0.032, 0.032, 0.018))
            builder.add_ellipsoid(create_material(centre_colour), (0.03, 0, 0.283), 0.011)
            flower = builder.build_mesh()
            for x, y in rng.uniform((-8, -6.5), (10, -2.3), (count, 2)):
                self._add_on_terrain(flower, x, y, rng.uniform(0.7, 1.15))
        fence = MeshBuilder()
        for x in np.arange(-30, 12, 2.0):
            fence.add_box(
                self._wood_material, (x, 3.3, 0.5), (0.11, 0.11, 1.1), 0.015, rng.normal(0, 0.035, 3).tolist()
            )
            for z in 0.45, 0.85:
                fence.add_box(
                    self._wood_material,
                    (x + 1, 3.24, z),
                    (2.1, 0.035, 0.09),
                    0,
                    rng.normal(0, 0.018, 3).tolist(),
                )
        add_object(fence.build_mesh())

    def _create_foliage_mesh(
        self,
        clump_centres: NDArray,
        radius: float,
        count: int,
        leaf_size: float,
        dark_colour: str,
        light_colour: str,
    ) -> Any:
        """Return `count` leaves on spheres of `radius` around `clump_centres`, lighter on top."""
        rng = self._rng
        normals = rng.normal(size=(count, 3))
        normals /= np.linalg.norm(normals, axis=1, keepdims=True)
        origins = clump_centres[rng.integers(len(clump_centres), size=count)]
        centres = origins + normals * radius * rng.uniform(0.6, 1.05, (count, 1))
        tangents = np.cross(normals + rng.normal(0, 0.4, (count, 3)), rng.normal(size=(count, 3)))
        tangents /= np.linalg.norm(tangents, axis=1, keepdims=True)
        bitangents = 0.55 * np.cross(normals, tangents)
        corner_offsets = np.stack([tangents, bitangents, -tangents, -bitangents], axis=1)
        corners = centres[:, None] + leaf_size * corner_offsets
        lightness = 0.45 + 0.45 * normals[:, 2] + rng.normal(0, 0.15, count)
        colours = mix_colours(dark_colour, light_colour, lightness)
        return create_card_mesh(corners, colours[:, None], self._vertex_colour_material)

    def _add_lavender(self) -> None:
        bush = self._create_foliage_mesh(np.array([[0, 0, 0.12]]), 0.48, 1500, 0.045, "56587a", "b08ae6")
        for x in np.arange(-44, 10, 1.7):
            for y in np.arange(5.2, 17, 0.5):
                self._add_on_terrain(
                    bush, x - 0.42 * y + self._rng.normal(0, 0.04), y, self._rng.uniform(0.9, 1.15)
                )

    def _add_trees(self, foreground_tree_position: tuple[float, float]) -> None:
        rng = self._rng
        crown = rng.normal(0, 1, (22, 3)).clip(-1.5, 1.5) * (1.0, 1.0, 0.65) + (0, 0, 3.3)
        oak = self._create_foliage_mesh(crown, 0.85, 9000, 0.14, "2f5a24", "86ab3a")
        height_fraction = np.linspace(0.02, 1, 160)
        taper = np.sin(np.pi * height_fraction**0.55)[:, None]
        offsets = rng.normal(0, 0.24, (160, 2)).clip(-0.4, 0.4) * taper
        spire = np.c_[offsets, 0.5 + 5.5 * height_fraction]
        cypress = self._create_foliage_mesh(spire, 0.22, 9000, 0.08, "1f4226", "4c7534")
        builder = MeshBuilder()
        builder.add_cylinder(self._wood_material, (0, 0, -0.5), (0.1, 0, 3.2), 0.22, 0.13)
        trunk = builder.build_mesh()
        for x, y, scale in (-27, 25, 1.15), (-5, 38, 1.1), (-47, 44, 1.3), (-40, 62, 1.2), (-20, 70, 1.3):
            self._add_on_terrain(oak, x, y, scale)
            self._add_on_terrain(trunk, x, y, scale)
        for bearing, y in rng.uniform((-1.2, 85), (0.4, 300), (46, 2)):
            for index in range(rng.integers(1, 6)):
                x = bearing * y + 4 * index
                add_object(oak, (x, y, compute_terrain_height(x, y) - 1.6), index, rng.uniform(0.8, 1.3))
        for cypress_x, cypress_y, scale in (
            (-22.5, 50, 1.25),
            (-20.5, 51, 1.0),
            (-35, 52, 1.35),
            (-37, 51, 1.1),
            (-12, 22, 0.95),
            (-10.6, 23, 0.75),
            (-55, 56, 1.2),
        ):
            self._add_on_terrain(cypress, cypress_x, cypress_y, scale)

        sapling = MeshBuilder()
        bark = create_material(
            mix_colours("5a4634", "a38f72", 0.5 + 0.4 * generate_noise(rng, (256, 256), (40, 40), 3))
        )
        sapling.add_tube(
            bark, [(0, 0, -0.1), (0.03, 0, 0.9), (-0.02, 0, 1.8), (0.05, 0, 2.6), (0, 0, 3.6)], 0.062
        )
        boughs = rng.normal(0, 1, (16, 3)).clip(-1.5, 1.5) * (0.6, 0.5, 0.3) + (0, 0, 3.45)
        for bough in boughs:
            sapling.add_cylinder(bark, (0.03, 0, rng.uniform(2.3, 2.9)), bough, 0.022, 0.008)
        add_object(sapling.build_mesh(), (*foreground_tree_position, 0))
        add_object(
            self._create_foliage_mesh(boughs, 0.36, 3600, 0.05, "5c8f28", "b5d148"),
            (*foreground_tree_position, 0),
        )

    def _add_farm(self) -> None:
        wall, tiles, shutter = create_material("f0dcb4"), create_material("c2592f"), create_material("3f6f8f")
        builder = MeshBuilder()
        for x, length, eaves_height in (0, 7.0, 4.6), (5.6, 4.4, 2.8):
            builder.add_box(wall, (x, 0, eaves_height / 2 - 0.5), (length, 5, eaves_height + 1))
            for rise in np.linspace(0.1, 1.0, 7):
                builder.add_box(wall, (x, 0, eaves_height + rise - 0.08), (length, 5 - 4.3 * rise, 0.16))
            for side in -1, 1:
                builder.add_box(
                    tiles,
                    (x, side * 1.4, eaves_height + 0.6),
                    (length + 0.7, 3.15, 0.22),
                    0,
                    (-side * 0.43, 0, 0),
                )
        for x, z in (-2.2, 3.4), (0, 3.4), (2.2, 3.4), (-2.2, 1.3), (2.2, 1.3), (5.8, 1.4):
            builder.add_box(shutter, (x, -2.5, z), (0.85, 0.12, 1.1))
        builder.add_box(self._wood_material, (0, -2.5, 0.9), (1.1, 0.12, 2.1))
        builder.add_box(wall, (-2, 0, 5.9), (0.6, 0.6, 1.2))
        add_object(builder.build_mesh(), (-30, 50, compute_terrain_height(-30, 50)), 0.15)
        builder = MeshBuilder()
        builder.add_cylinder(create_material("d9b255"), (0, -0.55, 0.6), (0, 0.55, 0.6), 0.65)
        bale = builder.build_mesh()
        for x, y in self._rng.uniform((-45, 22), (4, 42), (12, 2)):
            self._add_on_terrain(bale, x, y)
