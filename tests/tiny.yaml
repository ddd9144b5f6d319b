# Random weights and next to no training, for tests of what surrounds the learning.
pretrained: false
split: {folds: 0}
detector:
  network: &tiny {backbone: test_resnet, size: 64, epochs: 1}
pose:
  method: deep
  network: &cached {<<: *tiny, tune: false, copies: 1}
landmarks:
  method: deep
  network: {<<: *tiny, epochs: 2}
pain:
  method: deep
  labelled_landmarks: true
  network: *cached
