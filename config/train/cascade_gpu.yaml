# cascade in one run on a large GPU, where MSP is cheap.
base: cascade

training:
  minutes: 60
  batch_size: 96
  muon_rate: 0.01
  adam_rate: 0.003
  decay_share: 0.7
  validate_minutes: 5
