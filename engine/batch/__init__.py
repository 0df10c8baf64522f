"""Batch files and their execution, locally or on a Dask cluster."""
