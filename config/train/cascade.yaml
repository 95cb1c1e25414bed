# The ground-station model. It adds MSP to a model trained with cascade_trunk:
#   uav-detect train DATA --recipe cascade --model runs/trunk/best.safetensors --out runs/cascade
# Without --model, it starts from the backbone of fasterdet. docs/recipes.md describes every key.
input_width: 1536
input_height: 864
max_untiled_size: [1920, 1200]

network:
  backbone:
    type: faster_ghostnet
    stem_width: 16
    stages:
      - {width: 32, plain_blocks: 1}
      - {width: 64, plain_blocks: 1, partial_blocks: 1}
      - {width: 96, partial_blocks: 5}
      - {width: 160, partial_blocks: 3}
  msp:
    stages: [4]
  neck:
    type: fpn
    width: 80
    enhancement: true
    query_stride: 16
    location: true
    norm: true
  head:
    type: dense_cascade
    top_k: 2000
    stage_ious: [0.5, 0.6, 0.7]
    stage_width: 192
    stage_points: 4
    category_aware: true
    mirror: true

training:
  start_from: fasterdet
  steps: 3500
  batch_size: 8
  muon_rate: 0.005
  adam_rate: 0.002
  decay_share: 1
  validate_minutes: 60
  mosaic:
    size: 320
    zoom: [0.75, 1.35]
    whole_share: 0.25
