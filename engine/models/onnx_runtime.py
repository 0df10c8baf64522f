"""ONNX Runtime execution providers and session options."""

import onnxruntime

from ..core.errors import InputError

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"
DIRECTML = "DmlExecutionProvider"
COREML = "CoreMLExecutionProvider"
PROVIDER_LABELS = {CUDA: "CUDA", DIRECTML: "DirectML", COREML: "Core ML", CPU: "the CPU"}
# By default cuDNN benchmarks algorithms for each input size, which takes five times as long as inference.
PROVIDER_OPTIONS = {CUDA: {"cudnn_conv_algo_search": "HEURISTIC"}}
LOG_LEVEL_FATAL = 4  # Errors are raised as exceptions, so the runtime need not also log them.


def list_providers(device: str) -> list[str]:
    """Return the installed providers that `device` allows, fastest first."""
    installed = onnxruntime.get_available_providers()
    if device == "cuda" and CUDA not in installed:
        raise InputError(
            "the device cuda requires an NVIDIA GPU and the package onnxruntime-gpu: "
            "replace onnxruntime with onnxruntime-gpu, or use the device cpu"
        )
    allowed = {"cpu": [CPU], "cuda": [CUDA], "auto": list(PROVIDER_LABELS)}[device]
    return [provider for provider in allowed if provider in installed]


def open_session(graph: bytes, provider: str, thread_count: int) -> onnxruntime.InferenceSession:
    """Return a session for `graph`. It falls back to the CPU if `provider` finds no device."""
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count
    options.log_severity_level = LOG_LEVEL_FATAL
    # A memory pattern is cached for each input shape, and the number of shapes is unbounded.
    options.enable_mem_pattern = False
    # Threads spin only between operators, so that optical flow and file output can use the cores.
    options.add_session_config_entry("session.intra_op.spin_duration_us", "200")
    options.add_session_config_entry("session.force_spinning_stop", "1")
    if provider == CUDA:
        onnxruntime.preload_dlls()
    provider_config = (provider, PROVIDER_OPTIONS.get(provider, {}))
    return onnxruntime.InferenceSession(graph, options, providers=[provider_config], enable_fallback=0)
