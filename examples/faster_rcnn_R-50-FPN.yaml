# Faster R-CNN at its published size, for COCO's 80 categories, from a ResNet-50 on Hugging Face.
# The schedule is for one GPU: 720,000 steps of two images. See docs/detection.md.
MODEL:
  CONV_BODY: FPN.add_fpn_ResNet50_conv5_body
  NUM_CLASSES: 81
  FASTER_RCNN: True
RESNETS:
  STRIDE_1X1: False  # as in timm's and torchvision's weights; Detectron's own need True
SOLVER:
  BASE_LR: 0.0025
  LR_POLICY: steps_with_decay
  STEPS: [0, 480000, 640000]
  MAX_ITER: 720000
  WEIGHT_DECAY: 0.0001
FPN:
  FPN_ON: True
  MULTILEVEL_ROIS: True
  MULTILEVEL_RPN: True
FAST_RCNN:
  ROI_XFORM_METHOD: RoIAlign
  ROI_XFORM_RESOLUTION: 7
  ROI_XFORM_SAMPLING_RATIO: 2
TRAIN:
  WEIGHTS: microsoft/resnet-50
  SCALES: (800,)
  MAX_SIZE: 1333
  BATCH_SIZE_PER_IM: 512
  RPN_PRE_NMS_TOP_N: 2000
  SNAPSHOT_ITERS: 20000
TEST:
  SCALE: 800
  MAX_SIZE: 1333
  NMS: 0.5
  RPN_PRE_NMS_TOP_N: 1000
  RPN_POST_NMS_TOP_N: 1000
DATA_LOADER:
  MINIBATCH_QUEUE_SIZE: 8
