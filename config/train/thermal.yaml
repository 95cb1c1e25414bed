# FasterDet for 640x512 thermal frames, from scratch, so that it inherits no other model's terms.
base: fasterdet
input_width: 800
input_height: 640

training:
  decay_share: 0.7
  conditions: {night: 0.02, fog: 0.05, motion_blur: 0.03, inverted: 0.35}
  mosaic:
    zoom: [0.7, 1.4]
    background_share: 0.15
    whole_share: 0.12
