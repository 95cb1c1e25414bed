# A further run for a trained fasterdet, with cascade as its teacher:
#   uav-detect train DATA --recipe fasterdet_distilled --model fasterdet --out runs/distilled
base: fasterdet

training:
  teacher: cascade
  steps: 20000
  batch_size: 24
  muon_rate: 0.008
  adam_rate: 0.002
  decay_share: 0.85
  seed: 1
  compile: true
  mosaic:
    size: 512
    zoom: [0.65, 1.55]
    background_share: 0.1
    whole_share: 0.1
    false_alarms: {share: 0.15}
