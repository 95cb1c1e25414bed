# The two branches of E-LFPN.
base: paper_baseline
variants:
  fpn: {}
  enhancement:
    network: {neck: {enhancement: true}}
  location:
    network: {neck: {location: true}}
  both:
    network: {neck: {enhancement: true, location: true}}
