# What `uav-detect ablate small` adds each of the paper's components to. It starts from scratch.
network:
  backbone: {type: resnet, depth: 18, width: 16}
  neck: {type: fpn, width: 48, norm: true}
  head: {type: dense_cascade, top_k: 1500, loss: focal}

training:
  steps: 1000
  batch_size: 12
  warm_up_steps: 50
  conditions: {night: 0, fog: 0, motion_blur: 0}
