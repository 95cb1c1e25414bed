# Where MSP goes, and whether it deforms.
base: paper_baseline
variants:
  stages_1_to_4:
    network: {msp: {stages: [1, 2, 3, 4]}}
  stages_2_to_4:
    network: {msp: {stages: [2, 3, 4]}}
  stages_3_to_4:
    network: {msp: {stages: [3, 4]}}
  not_deformable:
    network: {msp: {deformable: false}}
