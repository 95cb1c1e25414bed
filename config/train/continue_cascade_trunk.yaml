# A further run for a trained cascade, without MSP and at a steady rate. continue_cascade ends it.
base: cascade_trunk

training:
  steps: 4622
  batch_size: 10
  muon_rate: 0.006
  adam_rate: 0.002
  decay_share: 0.02
  seed: 1
  mosaic:
    # cascade itself would take twenty times as long to find its own.
    false_alarms: {model: fasterdet, share: 0.25}
