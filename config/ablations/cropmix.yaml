# Cropmix against its two halves and CutMix.
base: paper_baseline
variants:
  plain: {}
  crop_and_enlarge:
    training: {augmentation: crop_and_enlarge}
  mix:
    training: {augmentation: mix}
  cutmix:
    training: {augmentation: cutmix}
  cropmix:
    training: {augmentation: cropmix}
