# A small SiamRPN++ that learns on a CPU; see train_tracker.py, which also makes its two data sets.
META_ARC: "siamrpn_r18_l23_dwxcorr"

BACKBONE:
    TYPE: "resnet18"
    KWARGS:
        used_layers: [2, 3]
    PRETRAINED: "timm/resnet18.a1_in1k"
    TRAIN_EPOCH: 100    # never: a backward pass through it would triple the time

ADJUST:
    KWARGS:
        out_channels: [64, 128]

RPN:
    TYPE: "MultiRPN"
    KWARGS:
        weighted: true

TRAIN:
    EPOCH: 9
    BATCH_SIZE: 8
    SEARCH_SIZE: 191    # half the pixels of the 255 that tracking uses
    OUTPUT_SIZE: 17
    THR_HIGH: 0.5
    POS_NUM: 24
    NEG_NUM: 64
    TOTAL_NUM: 400
    PRINT_FREQ: 50
    BASE_LR: 0.03
    LR:
        TYPE: "cos"
        KWARGS: {start_lr: 0.03, end_lr: 0.0001}
    LR_WARMUP:
        WARMUP: false

DATASET:
    NAMES: ["STILLS", "PASTED"]
    VIDEOS_PER_EPOCH: 1600
    NEG: 0.15
    GRAY: 0.05
    SEARCH:
        SHIFT: 44
        SCALE: 0.25
        BLUR: 0.15
        FLIP: 0.1
    STILLS:
        NUM_USE: 1500
    PASTED:
        NUM_USE: 3000
