"""The `splines` format: a JSON file of animated Bezier splines for each object."""

import json
from pathlib import Path

from .exporter import Exporter


def write_splines(exporter: Exporter) -> Path:
    def write_file(path: Path, name: str) -> None:
        shapes = exporter.source.fit_shapes(name, exporter.tolerance, exporter.progress)
        path.write_text(json.dumps(shapes.to_json(), separators=(",", ":")) + "\n", encoding="utf-8")

    return exporter.write_files(
        exporter.object_names, write_file, exporter.tolerance and float(exporter.tolerance)
    )
