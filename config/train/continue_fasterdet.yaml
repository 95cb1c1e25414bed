# A further run for a trained fasterdet, which looks again at that model's false alarms:
#   uav-detect train DATA --recipe continue_fasterdet --model fasterdet --out runs/further
base: fasterdet

training:
  steps: 11510
  batch_size: 24
  muon_rate: 0.007
  adam_rate: 0.0015
  decay_share: 0.9
  seed: 1
  mosaic:
    false_alarms: {share: 0.3}
