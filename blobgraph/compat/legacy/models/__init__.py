"""Networks that came with Caffe2."""
