# FasterDet's three components, each put back to the baseline's, and its three kinds of fusion.
base: paper_fasterdet
variants:
  baseline:
    network:
      backbone: &resnet {type: resnet, pretrained: timm/resnet50.a1_in1k}
      neck: &fpn {type: fpn, width: 256}
      head: &cross_entropy {loss: cross_entropy}
  ghostnet:
    network: {neck: *fpn, head: *cross_entropy}
  cascade_fusion:
    network: {backbone: *resnet, head: *cross_entropy}
  varifocal:
    network: {backbone: *resnet, neck: *fpn}
  ghostnet_cascade_fusion:
    network: {head: *cross_entropy}
  all: {}
  all_with_focal:
    network: {head: {loss: focal}}
  all_with_sum:
    network: {neck: {fusion: sum}}
  all_with_concatenation:
    network: {neck: {fusion: concatenation}}
