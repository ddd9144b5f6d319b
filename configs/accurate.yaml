# DINOv2 networks, as a teacher for `equinet distill`. On a GPU, add --precision bf16-mixed.
detector:
  network: &dino
    backbone: vit_small_patch14_dinov2.lvd142m
    size: 224
    batch_size: 48
    epochs: 12
    lr: 2.0e-3
    backbone_lr: 4.0e-5
pose:
  method: shared
landmarks:
  method: deep
  network: {<<: *dino, epochs: 30}
pain:
  method: deep
  network: {<<: *dino, tune: true, size: 168, epochs: 15, lr: 1.0e-2, backbone_lr: 3.0e-5}
