# The accurate model's four components: alone, with sample balance, and together.
base: paper_baseline
variants:
  baseline: {}
  balance:
    network: {head: &balance {loss: focal, category_aware: true}}
  e_lfpn:
    network: {neck: &e_lfpn {enhancement: true, location: true}}
  msp:
    network: {msp: &msp {stages: [2, 3, 4]}}
  cropmix:
    training: {augmentation: cropmix}
  balance_e_lfpn:
    network: {head: *balance, neck: *e_lfpn}
  balance_msp:
    network: {head: *balance, msp: *msp}
  balance_cropmix:
    network: {head: *balance}
    training: {augmentation: cropmix}
  all_but_e_lfpn:
    network: {head: *balance, msp: *msp}
    training: {augmentation: cropmix}
  all_but_msp:
    network: {head: *balance, neck: *e_lfpn}
    training: {augmentation: cropmix}
  all_but_balance:
    network: {msp: *msp, neck: *e_lfpn}
    training: {augmentation: cropmix}
  all:
    base: paper_cascade
