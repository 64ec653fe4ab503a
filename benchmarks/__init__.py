"""blobgraph beside PyTorch, ONNX Runtime and Caffe2. Run `python -m benchmarks --help`."""
