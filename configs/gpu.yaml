# For a CUDA GPU: VGG16 fine-tuned at 224 pixels, in mixed precision. Batch sizes are per process.
precision: 16-mixed
detector:
  network: {batch_size: 32, epochs: 30}
pose:
  method: deep
  network: {backbone: vgg16.tv_in1k, tune: true, size: 224, batch_size: 32, backbone_lr: 3.0e-5}
landmarks:
  method: deep
  network: {size: 256, batch_size: 32, epochs: 120}
pain:
  method: deep
  network: {backbone: vgg16.tv_in1k, tune: true, size: 224, batch_size: 48, backbone_lr: 3.0e-5}
