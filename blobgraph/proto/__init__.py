"""The schema's messages, and their conversion from and to Python values."""

from blobgraph.proto import caffe2_pb2, metanet_pb2, predictor_consts_pb2
from blobgraph.proto.renamed import accept_old_names
from blobgraph.proto.text import print_like_caffe2

__all__ = ["caffe2_pb2", "metanet_pb2", "predictor_consts_pb2"]

print_like_caffe2(caffe2_pb2)
print_like_caffe2(metanet_pb2)
accept_old_names(caffe2_pb2.DeviceOption, {"cuda_gpu_id": "device_id"})
