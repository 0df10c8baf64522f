"""Print the Python and library versions for a bug report: python -m vidseg.worker.report"""

import os
import sys
from importlib.metadata import distributions

LIBRARY_PREFIXES = (
    "av",
    "cupy",
    "huggingface",
    "isal",
    "numba",
    "numpy",
    "onnx",
    "opencv",
    "openimageio",
    "pymaxflow",
    "sci",
)

if __name__ == "__main__":
    versions = {
        f"{distribution.name} {distribution.version}"
        for distribution in distributions()
        if distribution.name.lower().startswith(LIBRARY_PREFIXES)
    }
    print(f"Python {sys.version.split()[0]}, {os.cpu_count()} cores")
    print("Libraries:", ", ".join(sorted(versions, key=str.lower)))
