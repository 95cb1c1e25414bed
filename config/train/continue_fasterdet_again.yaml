# Follows continue_fasterdet. Its own seed gives it other batches.
base: continue_fasterdet

training:
  steps: 17498
  seed: 3
