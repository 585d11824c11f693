"""Model files: safetensors with its migrations, and ONNX."""
