# The whole schedule of the shipped fasterdet. Its shares are its steps.
base: fasterdet

training:
  steps: 75008

phases:
  - share: 46000
  # These look again at the false alarms of the phase before, each on batches of its own.
  - share: 11510
    training: &further
      batch_size: 24
      muon_rate: 0.007
      adam_rate: 0.0015
      decay_share: 0.9
      seed: 1
      mosaic: {false_alarms: {share: 0.3}}
  - share: 17498
    training: {<<: *further, seed: 3}
average_last: 2
