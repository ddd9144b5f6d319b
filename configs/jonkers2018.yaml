# Jonkers 2018. The thesis has neither a detector nor a pose classifier, so this uses the
# detector of the starter (or of --init) and the pose classifier of Hummel et al.
stages: [pose, landmarks, pain]
scale: arfap
pose: {method: hog_svm}
landmarks: {method: asm, donkify: 0}
pain: {method: arfap, labelled_landmarks: true}
