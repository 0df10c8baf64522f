"""Numerical solvers: graph cuts, random walks, matting, Poisson problems and colour models."""
