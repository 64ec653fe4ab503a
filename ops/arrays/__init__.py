"""NumPy's and ONNX's functions of arrays, which take their axes and sizes as inputs."""
