# FasterDet at the paper's widths. The paper gives no depths, so these are GhostNet's.
# There are no ImageNet weights for this backbone.
base: paper_baseline

network:
  backbone:
    type: faster_ghostnet
    stem_width: 16
    expansion: 4
    downsampling: ghost
    stages:
      - {width: 24, ghost_blocks: 1}
      - {width: 40, ghost_blocks: 1}
      - {width: 80, ghost_blocks: 5}
      - {width: 160, ghost_blocks: 4}
  neck:
    type: cascade_fusion_fpn
    width: 256
  head:
    loss: varifocal

training:
  augmentation: cropmix
