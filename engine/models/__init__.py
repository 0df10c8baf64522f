"""Model weights, ONNX graph construction and inference sessions."""
