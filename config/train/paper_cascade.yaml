# The paper's accurate model: its baseline with MSP, E-LFPN, sample balance and Cropmix.
base: paper_baseline

network:
  msp:
    stages: [2, 3, 4]
  neck:
    enhancement: true
    location: true
  head:
    loss: focal
    category_aware: true

training:
  augmentation: cropmix
