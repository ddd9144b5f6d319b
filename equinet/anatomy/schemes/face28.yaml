# `left` and `right` are the animal's. Tilted and profile views are described with the muzzle
# pointing left, where the near side is the left; mirror pairs are derived from the names.
name: face28
parts: {ear: 0.6, eye: 0.42, nostril: 0.5, mouth: 0.65, cheek: 0.9}
points: [
  left_ear_base_inner, left_ear_tip, left_ear_base_outer,
  left_eye_inner, left_eye_top, left_eye_outer, left_eye_bottom,
  left_nostril_top, left_nostril_outer, left_nostril_bottom, left_nostril_inner,
  left_mouth_corner, left_jaw,
  right_ear_base_inner, right_ear_tip, right_ear_base_outer,
  right_eye_inner, right_eye_top, right_eye_outer, right_eye_bottom,
  right_nostril_top, right_nostril_outer, right_nostril_bottom, right_nostril_inner,
  right_mouth_corner, right_jaw,
  lips, chin]
views:
  frontal:
    regions:
      left_ear: &left_ear
        part: ear
        points: [left_ear_base_inner, left_ear_tip, left_ear_base_outer]
      right_ear: &right_ear
        part: ear
        points: [right_ear_base_inner, right_ear_tip, right_ear_base_outer]
      left_eye: &left_eye
        part: eye
        points: [left_eye_inner, left_eye_top, left_eye_outer, left_eye_bottom]
        corners: [left_eye_inner, left_eye_outer]
      right_eye:
        part: eye
        points: [right_eye_inner, right_eye_top, right_eye_outer, right_eye_bottom]
        corners: [right_eye_inner, right_eye_outer]
      left_nostril: &left_nostril
        part: nostril
        points: [left_nostril_top, left_nostril_outer, left_nostril_bottom, left_nostril_inner]
        corners: [left_nostril_top, left_nostril_bottom]
      right_nostril:
        part: nostril
        points: [right_nostril_top, right_nostril_outer, right_nostril_bottom, right_nostril_inner]
        corners: [right_nostril_top, right_nostril_bottom]
  tilted:
    scored: &near_side [
      left_ear_base_inner, left_ear_tip, left_ear_base_outer,
      left_eye_inner, left_eye_top, left_eye_outer, left_eye_bottom,
      left_nostril_top, left_nostril_outer, left_nostril_bottom, left_nostril_inner,
      left_mouth_corner, left_jaw, lips, chin]
    regions:
      ear: *left_ear
      far_ear: *right_ear
      eye: *left_eye
      nostril: *left_nostril
      mouth: &mouth {part: mouth, points: [left_mouth_corner, lips, chin]}
      cheek: &cheek {part: cheek, points: [left_eye_bottom, left_jaw, left_mouth_corner]}
  profile:
    scored: *near_side
    regions:
      ear: *left_ear
      eye: *left_eye
      nostril: *left_nostril
      mouth: *mouth
      cheek: *cheek
