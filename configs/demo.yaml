# Small inputs and few epochs, for synthetic heads. Pass it after fast.yaml.
detector:
  network: {size: 96, epochs: 14}
landmarks:
  network: {size: 128, epochs: 24}
pain:
  network: {size: 64, copies: 3, epochs: 12}
