"""Types and helpers that every other package uses: errors, settings, strokes, geometry and hashing."""
