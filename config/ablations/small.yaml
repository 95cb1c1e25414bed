# Each of the paper's components alone, in a network small enough for a CPU.
base: small_baseline
variants:
  baseline: {}
  another_seed:
    training: {seed: 1}
  varifocal:
    network: {head: {loss: varifocal}}
  sample_balance:
    network: {head: {category_aware: true}}
  progressive_fusion:
    network: {neck: {type: cascade_fusion_fpn, width: 48}}
  e_lfpn:
    network: {neck: {enhancement: true, location: true}}
  msp:
    network: {msp: {stages: [3, 4]}}
  faster_ghostnet:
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
  # One whole frame has a fifth more pixels than a batch of mosaics.
  whole_frames:
    training: {augmentation: plain, batch_size: 1}
  cropmix:
    training: {augmentation: cropmix, batch_size: 1}
