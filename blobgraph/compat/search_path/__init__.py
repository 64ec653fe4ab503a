"""A folder for Python's search path, through which a program's child processes find `caffe2`."""
