# The ground-station model, from ImageNet's weights. docs/recipes.md describes every key.
input_width: 1536
input_height: 864

network:
  backbone:
    type: convnext
    drop_path: 0.15
    pretrained: timm/convnext_pico.d1_in1k
  neck:
    type: fpn
    width: 128
    enhancement: true
    query_stride: 16
    location: true
    norm: true
    tower: 2
  head:
    type: dense_cascade
    top_k: 3000
    stage_ious: [0.5, 0.6, 0.7]
    stage_width: 256
    stage_points: 4
    category_aware: true
    mirror: true

training:
  steps: 14000
  batch_size: 24
  muon_rate: 0.005
  adam_rate: 0.002
  convnext_rate: 0.0004
  weight_decay: 0.05
  warm_up_steps: 300
  decay_share: 0.8
  validate_minutes: 20
  compile: true
  mosaic:
    size: 512
    zoom: [0.55, 1.55]
    background_share: 0.1
    whole_share: 0.1
