"""A whole tracker as one net, for ONNX Runtime and for Caffe2."""
