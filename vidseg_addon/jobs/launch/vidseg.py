"""With this directory on PYTHONPATH, `import vidseg` loads the extension's copy of the engine.

The worker then matches the add-on, whichever version of the package its interpreter has installed.
"""

import importlib.util
import sys
from pathlib import Path

_spec = importlib.util.spec_from_file_location(
    "vidseg", Path(__file__).resolve().parents[3] / "engine" / "__init__.py"
)
assert _spec and _spec.loader
sys.modules["vidseg"] = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(sys.modules["vidseg"])
