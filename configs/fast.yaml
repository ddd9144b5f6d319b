# MobileNetV3 for every network: quick to train on a CPU, and real-time at inference.
detector:
  network: {backbone: mobilenetv3_large_100.ra_in1k}
pose:
  method: shared
landmarks:
  method: deep
  network: {backbone: mobilenetv3_large_100.ra_in1k}
pain:
  method: deep
  network: {backbone: mobilenetv3_large_100.ra_in1k, tune: false, size: 128, copies: 6}
