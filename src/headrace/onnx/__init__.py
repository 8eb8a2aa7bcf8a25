"""The ONNX front end: reading models, writing them, and ONNX Runtime as an engine."""
