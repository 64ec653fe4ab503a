"""Layers: an operator and its parameters, added to a model in one call. A family to a module.

They put the same arguments on their operators as Caffe2's do, cuDNN's hints included, so that the
NetDefs come out the same.
"""
