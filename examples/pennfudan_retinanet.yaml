# A small RetinaNet that learns one class of large objects on a CPU; see docs/detectron.md.
MODEL:
  TYPE: retinanet
  CONV_BODY: FPN.add_fpn_ResNet18_conv5_body
  NUM_CLASSES: 2  # the categories and the background
SOLVER:
  BASE_LR: 0.0025
  LR_POLICY: cosine_decay
  MAX_ITER: 1500
  WARM_UP_ITERS: 100
  WARM_UP_FACTOR: 0.05
  WEIGHT_DECAY: 0.0001
FPN:
  FPN_ON: True
  MULTILEVEL_RPN: True
  DIM: 64
  RPN_MIN_LEVEL: 3
  RPN_MAX_LEVEL: 5  # its anchors are as large as the images
  USE_GN: True  # which steadies the training
GROUP_NORM:
  NUM_GROUPS: 8
RETINANET:
  RETINANET_ON: True
  ASPECT_RATIOS: (2.0, 3.0)  # height over width: pedestrians stand upright
  ANCHOR_SCALE: 5
  NUM_CONVS: 2
TRAIN:
  WEIGHTS: timm/resnet18.a1_in1k
  SCALES: (192, 224, 256, 288)
  MAX_SIZE: 448
  SNAPSHOT_ITERS: 500
TEST:
  SCALE: 256
  MAX_SIZE: 448
  NMS: 0.5
DATA_LOADER:
  NUM_THREADS: 1
  MINIBATCH_QUEUE_SIZE: 4
  BLOBS_QUEUE_CAPACITY: 2
