"""Cartoon, watercolour and painterly rendering."""
