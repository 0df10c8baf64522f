"""Result directories, and their content as Blender images, compositor nodes and Masks."""
