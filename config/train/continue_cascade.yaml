# Puts MSP back into a model from continue_cascade_trunk, and lets the rates fall.
base: cascade

training:
  steps: 2850
  batch_size: 7
  adam_rate: 0.0015
  seed: 2
  mosaic:
    size: 384
    false_alarms: {model: fasterdet, share: 0.25}
