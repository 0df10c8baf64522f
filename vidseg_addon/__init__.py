"""The Blender add-on: operators, panels, the overlay and the client of the engine's worker process."""
