"""A whole detector as one net of Caffe2's operators: making it, writing it, and running it."""
