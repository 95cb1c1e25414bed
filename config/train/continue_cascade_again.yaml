# Follows continue_cascade. Its own seed gives it other batches.
base: continue_cascade

training:
  steps: 9291
  batch_size: 8
  decay_share: 0.9
  seed: 3
