# The paper's baseline on VisDrone: Cascade R-CNN with an ImageNet ResNet-50 and an FPN.
# Its 1200x800 input is padded to a multiple of 32.
input_width: 1216
input_height: 800
max_untiled_size: [1920, 1200]

network:
  backbone:
    type: resnet
    depth: 50
    pretrained: timm/resnet50.a1_in1k
  neck:
    type: fpn
    width: 256
  head:
    type: cascade_rcnn

training:
  epochs: 24
  batch_size: 4
  optimiser: sgd
  sgd:
    rate: 0.005  # the paper prints 0.05, ten times the usual rate for this batch
    momentum: 0.9
    weight_decay: 0.0001
  warm_up_steps: 500
  augmentation: plain
  conditions: {night: 0, fog: 0, motion_blur: 0}
