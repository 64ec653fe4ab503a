"""Each engine's way to run a saved work. Caffe2's needs Python 3.8, so all keep to its syntax.

A module has `load(work, variant)`, which returns `run(times)` and a getter of the outputs.
"""
