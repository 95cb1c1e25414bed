# What `uav-detect train DATA --model MODEL` uses. The network and its input are the model's.
training:
  minutes: 20
  batch_size: 12
  muon_rate: 0.002
  adam_rate: 0.003
  warm_up_steps: 20
  decay_share: 0.8
  validate_minutes: 5
