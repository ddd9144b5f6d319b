# The default settings, made explicit: the pose classifier and the region heads on a frozen VGG16.
detector:
  network: {backbone: mobilenetv3_large_100.ra_in1k}
pose:
  method: deep
  network: {backbone: vgg16.tv_in1k, tune: false, size: 128, copies: 4}
landmarks:
  method: deep
  network: {backbone: mobilenetv3_large_100.ra_in1k}
pain:
  method: deep
  network: {backbone: vgg16.tv_in1k, tune: false, size: 112, copies: 3}
