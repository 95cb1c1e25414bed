# The whole schedule of the shipped cascade. Its shares are its steps.
# MSP slows each step on a CPU, so two phases leave it out. Putting it back loses nothing.
base: cascade

training:
  steps: 24763

phases:
  - share: 4500
    network: {msp: null}
    training: {muon_rate: 0.008, adam_rate: 0.003, decay_share: 0.7}
  - share: 3500
  - share: 4622
    network: {msp: null}
    training:
      batch_size: 10
      muon_rate: 0.006
      decay_share: 0.02
      seed: 1
      # cascade itself would take twenty times as long to find its own.
      mosaic: {false_alarms: &mistakes {model: fasterdet, share: 0.25}}
  - share: 2850
    training: &further
      batch_size: 7
      adam_rate: 0.0015
      seed: 2
      mosaic: {size: 384, false_alarms: *mistakes}
  - share: 9291
    training: {<<: *further, batch_size: 8, decay_share: 0.9, seed: 3}
join: fasterdet
