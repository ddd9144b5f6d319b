# The least training after which every stage has visibly learnt the drawn heads.
detector:
  network: {size: 96, epochs: 12, batch_size: 8}
pose:
  network: {backbone: mobilenetv3_large_100.ra_in1k, size: 96, copies: 3, epochs: 12}
landmarks:
  donkify: 0.1
  network: {size: 96, epochs: 22, batch_size: 8}
pain:
  labelled_landmarks: true
  network: {backbone: mobilenetv3_large_100.ra_in1k, size: 64, copies: 2, epochs: 10}
