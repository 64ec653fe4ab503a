"""Caffe2's ways into and out of ONNX."""
