"""An old red tractor and its driver, facing along x."""

from typing import Any

import numpy as np

from .modelling import MeshBuilder, add_object, create_material

REAR_RADIUS_METRES, FRONT_RADIUS_METRES = 0.78, 0.44
REAR_AXLE_X, FRONT_AXLE_X = -0.8, 1.25
SIDES = (-1, 1)


class Tractor:
    def __init__(self) -> None:
        self._red, self._cream = create_material("cf1f18", 0.68), create_material("f0dfae", 0.55)
        self._iron, self._rubber = create_material("3b3d42", 0.5), create_material("2e2b2a", 0.3)
        self._steel = create_material("d8d8d8", 0.65, metal=0.8)
        builder = MeshBuilder()
        self._add_engine(builder)
        self._add_cockpit(builder)
        _add_driver(builder)
        self._body = add_object(builder.build_mesh())
        rear_mesh, front_mesh = (
            self._create_wheel_mesh(REAR_RADIUS_METRES, 0.2, 20),
            self._create_wheel_mesh(FRONT_RADIUS_METRES, 0.1, 0),
        )
        self._wheels = [
            (add_object(mesh, (axle_x, side * half_track, radius)), axle_x, radius)
            for mesh, axle_x, half_track, radius in (
                (rear_mesh, REAR_AXLE_X, 0.72, REAR_RADIUS_METRES),
                (front_mesh, FRONT_AXLE_X, 0.6, FRONT_RADIUS_METRES),
            )
            for side in SIDES
        ]
        for blender_object in self._body, *(wheel for wheel, *_ in self._wheels):
            blender_object.pass_index = 1

    def set_position(self, x: float) -> None:
        self._body.location = x, 0, 0.012 * np.sin(4.1 * x)
        self._body.rotation_euler = 0.012 * np.sin(2.7 * x), 0.008 * np.sin(3.3 * x + 1), 0
        for wheel, axle_x, radius in self._wheels:
            wheel.location.x, wheel.rotation_euler.y = x + axle_x, x / radius

    def _add_engine(self, builder: MeshBuilder) -> None:
        red, cream, iron, steel = self._red, self._cream, self._iron, self._steel
        builder.add_box(red, (0.82, 0, 1.24), (1.66, 0.66, 0.5), 0.17)
        builder.add_box(red, (1.52, 0, 1.05), (0.36, 0.68, 0.86), 0.14)
        builder.add_box(iron, (1.69, 0, 1.02), (0.04, 0.42, 0.56), 0.015)
        for z in np.linspace(0.79, 1.25, 7):
            builder.add_box(cream, (1.71, 0, z), (0.03, 0.42, 0.032))
        builder.add_box(iron, (0.65, 0, 0.86), (1.4, 0.44, 0.4), 0.04)
        builder.add_box(red, (0.3, 0, 0.64), (2.5, 0.4, 0.2), 0.07)
        builder.add_cylinder(
            iron, (FRONT_AXLE_X, -0.6, FRONT_RADIUS_METRES), (FRONT_AXLE_X, 0.6, FRONT_RADIUS_METRES), 0.055
        )
        builder.add_box(iron, (FRONT_AXLE_X, 0, 0.52), (0.2, 0.3, 0.2), 0.03)
        for side in SIDES:
            builder.add_box(cream, (0.75, side * 0.33, 1.22), (1.1, 0.016, 0.07))
            for x in np.linspace(0.35, 1.1, 4):
                builder.add_cylinder(steel, (x, side * 0.23, 0.78), (x, side * 0.25, 1.02), 0.035)
            builder.add_cylinder(iron, (1.45, 0, 1.2), (1.45, side * 0.46, 1.2), 0.02)
            builder.add_ellipsoid(red, (1.47, side * 0.46, 1.27), (0.12, 0.1, 0.1))
            builder.add_ellipsoid(cream, (1.55, side * 0.46, 1.27), (0.055, 0.085, 0.085))
        builder.add_cylinder(iron, (1.05, -0.15, 1.4), (1.05, -0.15, 2.3), 0.03)
        builder.add_cylinder(steel, (1.05, -0.15, 1.62), (1.05, -0.15, 2.0), 0.062)
        builder.add_tube(iron, [(1.05, -0.15, 2.3), (0.97, -0.15, 2.4)], 0.03)
        builder.add_cylinder(iron, (0.65, 0.14, 1.4), (0.65, 0.14, 1.72), 0.025)
        builder.add_ellipsoid(cream, (0.65, 0.14, 1.74), (0.085, 0.085, 0.06))

    def _add_cockpit(self, builder: MeshBuilder) -> None:
        red, iron = self._red, self._iron
        builder.add_box(red, (-0.7, 0, 0.88), (0.9, 0.6, 0.5), 0.1)
        builder.add_cylinder(
            iron, (REAR_AXLE_X, -0.7, REAR_RADIUS_METRES), (REAR_AXLE_X, 0.7, REAR_RADIUS_METRES), 0.1
        )
        builder.add_box(iron, (-0.8, 0, 1.3), (0.5, 0.52, 0.34), 0.07)
        builder.add_box(iron, (-1.07, 0, 1.62), (0.1, 0.5, 0.42), 0.04, (0, -0.15, 0))
        fender_profile = [(0.3, 0.26), (0.82, 0.26), (0.89, 0.19), (0.9, -0.14), (0.87, -0.22), (0.82, -0.24)]
        for side in SIDES:
            profile = [(radius, -side * y) for radius, y in fender_profile]
            builder.add_lathe(red, profile, (REAR_AXLE_X, side * 0.72, REAR_RADIUS_METRES), (0, -0.3, 0), 2.3)
            builder.add_box(iron, (-0.05, side * 0.36, 0.74), (0.55, 0.3, 0.03))
        builder.add_cylinder(iron, (0.15, 0, 1.35), (-0.15, 0, 1.78), 0.022)
        steering_wheel_profile = [
            (0.21 + 0.018 * np.cos(angle), 0.018 * np.sin(angle)) for angle in np.linspace(0, 2 * np.pi, 9)
        ]
        builder.add_lathe(iron, steering_wheel_profile, (-0.15, 0, 1.78), (np.pi / 2, -0.6, 0))
        builder.add_cylinder(iron, (-0.15, -0.21, 1.78), (-0.15, 0.21, 1.78), 0.014)

    def _create_wheel_mesh(self, radius: float, half_width: float, lug_count: int) -> Any:
        builder, rim_radius = MeshBuilder(), 0.6 * radius
        tread_radius = radius - 0.04 * bool(lug_count)
        tyre_profile = [
            (rim_radius, 0.75),
            (0.5 * (rim_radius + tread_radius), 1.05),
            (0.94 * tread_radius, 0.95),
            (tread_radius, 0.55),
        ]
        hub_profile = [
            (0.0, 0.75),
            (0.22 * rim_radius, 0.7),
            (0.3 * rim_radius, 0.3),
            (0.8 * rim_radius, 0.2),
            (0.92 * rim_radius, 0.8),
            (1.03 * rim_radius, 0.85),
        ]
        for material, half_profile in (self._rubber, tyre_profile), (self._cream, hub_profile):
            profile = [(r, y * half_width) for r, y in half_profile]
            builder.add_lathe(material, profile + [(r, -y) for r, y in reversed(profile)])
        for side in SIDES:
            for angle in np.arange(lug_count) * 2 * np.pi / max(1, lug_count) + side * 0.08:
                location = (
                    (radius - 0.06) * np.sin(angle),
                    side * half_width / 2,
                    (radius - 0.06) * np.cos(angle),
                )
                builder.add_box(self._rubber, location, (0.075, half_width, 0.12), 0.015, (0, angle, 0))
            for angle in np.arange(6) * np.pi / 3:
                location = (
                    0.55 * rim_radius * np.sin(angle),
                    side * 0.24 * half_width,
                    0.55 * rim_radius * np.cos(angle),
                )
                builder.add_ellipsoid(self._iron, location, (0.11 * rim_radius, 0.02, 0.11 * rim_radius))
            builder.add_ellipsoid(
                self._red, (0, side * 0.7 * half_width, 0), (0.2 * rim_radius, 0.05, 0.2 * rim_radius)
            )
        return builder.build_mesh()


def _add_driver(builder: MeshBuilder) -> None:
    denim, shirt, skin = create_material("2f5f9e"), create_material("f2ede0"), create_material("e0a07c")
    straw, leather, beard = create_material("e8c468"), create_material("4a2f20"), create_material("d9d4cc")
    builder.add_ellipsoid(denim, (-0.8, 0, 1.68), (0.2, 0.23, 0.27))
    builder.add_ellipsoid(shirt, (-0.78, 0, 1.9), (0.16, 0.23, 0.21))
    builder.add_box(denim, (-0.64, 0, 1.86), (0.05, 0.22, 0.2), 0.02)
    builder.add_ellipsoid(skin, (-0.73, 0, 2.2), (0.12, 0.11, 0.135))
    builder.add_ellipsoid(skin, (-0.61, 0, 2.2), 0.028)
    builder.add_ellipsoid(beard, (-0.68, 0, 2.11), (0.095, 0.1, 0.085))
    hat_profile = [(0.27, -0.02), (0.2, 0.01), (0.13, 0.02), (0.115, 0.12), (0.07, 0.145), (0.0, 0.15)]
    builder.add_lathe(straw, hat_profile, (-0.74, 0, 2.28), (np.pi / 2, -0.15, 0))
    builder.add_lathe(leather, [(0.133, 0.02), (0.127, 0.06)], (-0.74, 0, 2.28), (np.pi / 2, -0.15, 0))
    for side in SIDES:
        builder.add_ellipsoid(leather, (-0.628, side * 0.045, 2.235), 0.013)
        builder.add_ellipsoid(skin, (-0.74, side * 0.11, 2.2), 0.028)
        builder.add_tube(
            denim, [(-0.66, side * 0.1, 1.95), (-0.76, side * 0.12, 2.07), (-0.9, side * 0.1, 1.98)], 0.02
        )
        builder.add_tube(shirt, [(-0.77, side * 0.21, 1.99), (-0.57, side * 0.29, 1.79)], 0.066)
        builder.add_tube(skin, [(-0.57, side * 0.29, 1.79), (-0.22, side * 0.21, 1.78)], 0.046)
        builder.add_tube(
            denim, [(-0.78, side * 0.13, 1.53), (-0.3, side * 0.3, 1.43), (-0.14, side * 0.36, 0.95)], 0.095
        )
        builder.add_box(leather, (-0.08, side * 0.36, 0.82), (0.3, 0.14, 0.15), 0.05)
