# Hummel et al. 2020. The paper has no detector, so the starter's (or --init's) is used.
stages: [pose, landmarks, pain]
pose: {method: hog_svm}
landmarks: {method: ert, donkify: 0}
pain: {method: svr, labelled_landmarks: true}
