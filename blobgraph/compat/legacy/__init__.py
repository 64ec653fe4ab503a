"""Modules of `caffe2.python` that nothing but old programs needs."""
