"""A node group that removes the background colour from a cut-out's edge, as `engine/matte/foreground.py`.

Nodes, unlike exported files, follow every change of the mattes, including the user's own nodes.
"""

from typing import Any

import bpy
from bpy.types import NodeSocket, NodeTree

GROUP_KEY = "vidseg_foreground"  # Custom property that identifies the group.
LEVEL_RADII = (48.0, 12.0, 3.0)  # The blur radii of push-pull interpolation, in units of the Scale input.
COARSER_LEVEL_WEIGHT = 0.02
COVERAGE_EXPONENT = 8.0  # Only nearly pure pixels are samples of the foreground or the background.
INPUTS = (
    ("Image", "NodeSocketColor", "The footage"),
    ("Alpha", "NodeSocketFloat", "The matte"),
    ("Exclude", "NodeSocketFloat", "Where this is above 0, the footage is not changed"),
    ("Scale", "NodeSocketFloat", "The spacing of the colour samples, in pixels"),
    ("Gamma", "NodeSocketFloat", "The encoding in which the matte was estimated; 1 for linear footage"),
)
NODE_SPACING, NODES_PER_COLUMN = 220, 6


class _GroupBuilder:
    """Adds nodes to `tree`. An argument is a socket or a constant, and each method returns an output."""

    def __init__(self, tree: NodeTree) -> None:
        self.tree = tree

    def add_node(self, node_type: str, *inputs: Any, output: str | int = 0, **properties: Any) -> NodeSocket:
        column, row = divmod(len(self.tree.nodes), NODES_PER_COLUMN)
        node = self.tree.nodes.new(node_type)
        node.location = column * NODE_SPACING, -row * NODE_SPACING
        for name, value in properties.items():
            setattr(node, name, value)
        for socket, value in zip(node.inputs, inputs, strict=False):
            if isinstance(value, NodeSocket):
                self.tree.links.new(value, socket)
            else:
                socket.default_value = value
        return node.outputs[output]

    def add_math(self, operation: str, *inputs: Any) -> NodeSocket:
        return self.add_node("ShaderNodeMath", *inputs, operation=operation)

    def add_vector_math(self, operation: str, *inputs: Any) -> NodeSocket:
        return self.add_node("ShaderNodeVectorMath", *inputs, operation=operation)

    def add_mix(self, first: NodeSocket, second: NodeSocket, factor: NodeSocket) -> NodeSocket:
        return self.add_vector_math(
            "MULTIPLY_ADD", self.add_vector_math("SUBTRACT", second, first), factor, first
        )

    def extract_alpha(self, image: NodeSocket) -> NodeSocket:
        return self.add_node("CompositorNodeSeparateColor", image, output="Alpha")

    def extrapolate_colour(self, image: NodeSocket, coverage: NodeSocket, scale: NodeSocket) -> NodeSocket:
        """Return the colour of the nearest pixels of `image` that have a `coverage` near 1."""
        weighted = self.add_node(
            "CompositorNodeSetAlpha", image, self.add_math("POWER", coverage, COVERAGE_EXPONENT)
        )
        filled, coarser_weight = image, COARSER_LEVEL_WEIGHT**2
        for radius in LEVEL_RADII:
            # The time of a Fast Gaussian does not depend on its radius.
            level = self.add_node(
                "CompositorNodeBlur", weighted, self.add_math("MULTIPLY", scale, radius), "Fast Gaussian"
            )
            colour_sum = self.add_vector_math("MULTIPLY_ADD", filled, (coarser_weight,) * 3, level)
            weight_sum = self.add_math(
                "ADD", self.add_math("MAXIMUM", self.extract_alpha(level), 0), coarser_weight
            )
            filled, coarser_weight = (
                self.add_vector_math("DIVIDE", colour_sum, weight_sum),
                COARSER_LEVEL_WEIGHT,
            )
        return filled


def ensure_foreground_group() -> NodeTree:
    """Return the file's foreground group, which is created on first use."""
    for tree in bpy.data.node_groups:
        if GROUP_KEY in tree and not tree.library:
            return tree
    tree = bpy.data.node_groups.new("VidSeg Foreground", "CompositorNodeTree")
    tree[GROUP_KEY] = 1
    for name, socket_type, description in INPUTS:
        tree.interface.new_socket(name, description=description, socket_type=socket_type)
    tree.interface.new_socket("Image", in_out="OUTPUT", socket_type="NodeSocketColor")
    _add_nodes(_GroupBuilder(tree))
    return tree


def _add_nodes(builder: _GroupBuilder) -> None:
    add_math, add_vector_math = builder.add_math, builder.add_vector_math
    plate, alpha, exclude, scale, gamma = builder.add_node("NodeGroupInput").node.outputs[: len(INPUTS)]
    observed = builder.add_node("ShaderNodeGamma", plate, add_math("DIVIDE", 1, gamma))
    transparency = add_math("SUBTRACT", 1, alpha)
    foreground, background = (
        builder.extrapolate_colour(observed, coverage, scale) for coverage in (alpha, transparency)
    )
    residual = add_vector_math("SUBTRACT", observed, builder.add_mix(background, foreground, alpha))
    gain = add_math(
        "DIVIDE", alpha, add_math("MULTIPLY_ADD", alpha, alpha, add_math("POWER", transparency, 2))
    )
    estimate = add_vector_math("MULTIPLY_ADD", residual, gain, foreground)
    upper_limit = add_vector_math("MAXIMUM", add_vector_math("MAXIMUM", observed, foreground), (1, 1, 1))
    lower_limit = add_vector_math("MINIMUM", observed, (0, 0, 0))
    estimate = add_vector_math("MINIMUM", add_vector_math("MAXIMUM", estimate, lower_limit), upper_limit)

    # A pixel with its own transparency has no background colour to remove.
    plate_alpha = builder.extract_alpha(plate)
    is_excluded = add_math("GREATER_THAN", add_math("ADD", exclude, add_math("LESS_THAN", plate_alpha, 1)), 0)
    is_partial = add_math("GREATER_THAN", add_math("MULTIPLY", alpha, transparency), is_excluded)
    colour = builder.add_mix(plate, builder.add_node("ShaderNodeGamma", estimate, gamma), is_partial)
    result = builder.add_node("CompositorNodeSetAlpha", colour, plate_alpha, "Replace Alpha")
    output = builder.tree.nodes.new("NodeGroupOutput")
    output.location = result.node.location.x + NODE_SPACING, 0
    builder.tree.links.new(result, output.inputs[0])
