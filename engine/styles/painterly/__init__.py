"""The painterly style: brush strokes that follow the deformation of their regions."""
