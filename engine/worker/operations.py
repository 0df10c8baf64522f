"""The function for each `Operation`. Modules are imported on use, so a job loads only what it needs."""

from collections.abc import Callable
from typing import Any

from .messages import Operation


def load_operation(operation: Operation) -> Callable[..., Any]:
    if operation is Operation.STYLIZE_CLIP:
        from ..styles.render import stylize

        return stylize
    if operation is Operation.FETCH_WEIGHTS:
        from ..models.weights import fetch_weights

        return fetch_weights
    from . import stored_results

    storage_functions: dict[Operation, Callable[..., Any]] = {
        Operation.CHANGE_LOCKS: stored_results.change_locks,
        Operation.RENAME_OBJECTS: stored_results.rename_objects,
        Operation.EXPORT_MATTES: stored_results.export_mattes,
        Operation.FIT_SHAPES: stored_results.fit_shapes,
    }
    if operation in storage_functions:
        return storage_functions[operation]
    from . import session

    session_functions: dict[Operation, Callable[..., Any]] = {
        Operation.PRECOMPUTE_FRAME: session.precompute_frame,
        Operation.PREVIEW_FRAME: session.preview_frame,
        Operation.COMPUTE_TRAJECTORIES: session.compute_trajectories,
        Operation.TRACK_RANGES: session.track_ranges,
    }
    return session_functions[operation]
