"""Operators, which are thin wrappers of functions that scripts can also call."""
