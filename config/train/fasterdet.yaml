# The onboard FasterDet. docs/training.md describes every key.
input_width: 1280
input_height: 736

network:
  backbone:
    type: faster_ghostnet
    stem_width: 16
    stages:
      - {width: 32, plain_blocks: 1}
      - {width: 64, plain_blocks: 1}
      - {width: 96, partial_blocks: 3}
      - {width: 160, partial_blocks: 2}
  neck:
    type: cascade_fusion_fpn
    width: 64
    kernels: [1, 3]
  head:
    type: dense_cascade
    top_k: 1500
    stage_ious: [0.5]

training:
  minutes: 120
  batch_size: 12
  validate_minutes: 25
