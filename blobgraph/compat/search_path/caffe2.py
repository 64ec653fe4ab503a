"""Found as `caffe2` in a child process, this installs the import hook and gives way to it."""

import importlib
import sys

if __name__ == "caffe2":
    del sys.modules[__name__]
    importlib.import_module("blobgraph.compat").install()
    importlib.import_module(__name__)
