# FasterDet for 640x512 thermal frames, from scratch, so that it inherits no other model's terms.
base: fasterdet
input_width: 960
input_height: 768

network:
  head: {top_k: 1000}

training:
  steps: 12000
  batch_size: 32
  weight_decay: 0.05
  decay_share: 0.8
  compile: true
  conditions: {night: 0.02, fog: 0.05, motion_blur: 0.03, inverted: 0.35}
  mosaic:
    size: 384
    zoom: [0.7, 1.4]
    background_share: 0.15
    whole_share: 0.12
