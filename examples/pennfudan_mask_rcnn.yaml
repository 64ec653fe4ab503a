# A small Mask R-CNN that learns one class of large objects on a CPU; see docs/detection.md.
MODEL:
  CONV_BODY: FPN.add_fpn_ResNet18_conv5_body
  NUM_CLASSES: 2  # the categories and the background
  FASTER_RCNN: True
  MASK_ON: True
SOLVER:
  BASE_LR: 0.005
  LR_POLICY: cosine_decay
  MAX_ITER: 1000
  WARM_UP_ITERS: 100
  WARM_UP_FACTOR: 0.05
  WEIGHT_DECAY: 0.0001
FPN:
  FPN_ON: True
  MULTILEVEL_ROIS: True
  MULTILEVEL_RPN: True
  DIM: 64
  RPN_ANCHOR_START_SIZE: 16  # half of Detectron's, as the images are small
FAST_RCNN:
  ROI_XFORM_METHOD: RoIAlign
  ROI_XFORM_RESOLUTION: 7
  ROI_XFORM_SAMPLING_RATIO: 2
  MLP_HEAD_DIM: 256
MRCNN:
  ROI_MASK_HEAD: mask_rcnn_heads.mask_rcnn_fcn_head_v1up4convs
  RESOLUTION: 28
  ROI_XFORM_RESOLUTION: 14
  ROI_XFORM_SAMPLING_RATIO: 2
  DIM_REDUCED: 48
  DILATION: 1
  CONV_INIT: MSRAFill
  CLS_SPECIFIC_MASK: False
TRAIN:
  WEIGHTS: timm/resnet18.a1_in1k
  SCALES: (192, 224, 256, 288)
  MAX_SIZE: 448
  BATCH_SIZE_PER_IM: 64
  RPN_BATCH_SIZE_PER_IM: 128
  RPN_STRADDLE_THRESH: -1  # keep anchors that cross the edge, as most large ones do
  RPN_PRE_NMS_TOP_N: 300
  RPN_POST_NMS_TOP_N: 400
  SNAPSHOT_ITERS: 250
TEST:
  SCALE: 256
  MAX_SIZE: 448
  NMS: 0.5
  RPN_PRE_NMS_TOP_N: 300
  RPN_POST_NMS_TOP_N: 100
DATA_LOADER:
  NUM_THREADS: 1
  MINIBATCH_QUEUE_SIZE: 4
  BLOBS_QUEUE_CAPACITY: 2
