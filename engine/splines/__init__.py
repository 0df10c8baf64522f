"""Conversion of matte sequences to animated Bezier splines."""
