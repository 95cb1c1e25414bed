# The first part of cascade's training on a CPU, where MSP slows each step.
# Weight locking then adds MSP without losing anything that was learnt here.
base: cascade

network:
  msp: null

training:
  steps: 4500
  muon_rate: 0.008
  adam_rate: 0.003
  decay_share: 0.7
