"""Made-up data for the programs here: noise, in which the class is where a bright band lies."""

import numpy as np
from caffe2.proto import caffe2_pb2
from caffe2.python import core, utils

CLASSES = 4


def pictures(count, channels, side, seed):
    """Bytes in NCHW, and their labels."""
    rng = np.random.RandomState(seed)
    images = rng.randint(0, 80, (count, channels, side, side)).astype(np.uint8)
    labels = rng.permutation(count).astype(np.int32) % CLASSES
    band = side // CLASSES
    for image, label in zip(images, labels):
        image[:, label * band : (label + 1) * band] += 160
    return images, labels


def record(image, label):
    protos = caffe2_pb2.TensorProtos()
    if image.dtype == np.uint8:
        tensor = protos.protos.add(data_type=caffe2_pb2.TensorProto.BYTE, dims=image.shape)
        tensor.byte_data = image.tobytes()
    else:
        protos.protos.extend([utils.NumpyArrayToCaffe2Tensor(image)])
    protos.protos.add(data_type=caffe2_pb2.TensorProto.INT32).int32_data.append(int(label))
    return protos.SerializeToString()


def write_db(db_type, path, images, labels):
    db = core.C.create_db(db_type, path, core.C.Mode.new)
    transaction = db.new_transaction()
    for index, (image, label) in enumerate(zip(images, labels)):
        transaction.put(f"{index:08}", record(image, label))
    del transaction
    del db
