# The shipped model, for a GPU. docs/model.md has the command and the data.
description: >
  The starter model finds, measures and grades the heads of horses and donkeys. It was trained on
  public web photos without stated licences. They are model-labelled, and none has a veterinary
  assessment.
split: {val: 0.12}
detector:
  network: {batch_size: 64, epochs: 60, lr: 4.0e-3, backbone_lr: 1.0e-3}
pose:
  method: shared
landmarks:
  method: deep
  donkify: 0.08
  network: {batch_size: 128, epochs: 340, lr: 5.0e-3, backbone_lr: 1.5e-3}
pain:
  method: deep
  from_init: false # so that every validation animal can take part in the calibration
  empty_is_unreadable: true
  network: {backbone: mobilenetv3_large_100.ra_in1k, tune: true, size: 112, batch_size: 32, epochs: 16, lr: 1.0e-2, backbone_lr: 8.0e-4}
