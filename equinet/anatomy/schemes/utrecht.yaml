# The 54, 44 and 45 points of Hummel et al. 2020. A point number denotes a different
# anatomical location in each view. Flipping a tilted or profile head does not reorder its points.
name: utrecht
shared: false
parts: {ear: 0.6, eye: 0.42, nostril: 0.5, mouth: 0.65, cheek: 0.9}
points: [
  p00, p01, p02, p03, p04, p05, p06, p07, p08, p09, p10, p11, p12, p13, p14, p15, p16, p17, p18,
  p19, p20, p21, p22, p23, p24, p25, p26, p27, p28, p29, p30, p31, p32, p33, p34, p35, p36, p37,
  p38, p39, p40, p41, p42, p43, p44, p45, p46, p47, p48, p49, p50, p51, p52, p53]
views:
  frontal:
    outline: [
      p00, p01, p02, p03, p04, p05, p06, p07, p08, p09, p35, p36, p37, p38, p39, p40, p41, p42,
      p43, p44, p45, p46, p47, p48, p49, p50, p51, p52, p53]
    mirror: [
      [p00, p09], [p02, p07], [p04, p05], [p28, p12], [p29, p11], [p30, p10], [p31, p15],
      [p32, p14], [p33, p13], [p22, p18], [p23, p17], [p24, p16], [p25, p21], [p26, p20],
      [p27, p19]]
    derive_mirror: true  # the other pairs are not documented
    regions:
      first_ear: {part: ear, points: [p00, p01, p02, p03, p04]}
      second_ear: {part: ear, points: [p05, p06, p07, p08, p09]}
      first_eye: {part: eye, points: [p10, p11, p12, p13, p14, p15]}
      second_eye: {part: eye, points: [p28, p29, p30, p31, p32, p33]}
      first_nostril: {part: nostril, points: [p16, p17, p18, p19, p20, p21]}
      second_nostril: {part: nostril, points: [p22, p23, p24, p25, p26, p27]}
  tilted:
    points: [
      p00, p01, p02, p03, p04, p05, p06, p07, p08, p09, p10, p11, p12, p13, p14, p15, p16, p17,
      p18, p19, p20, p21, p22, p23, p24, p25, p26, p27, p28, p29, p30, p31, p32, p33, p34, p35,
      p36, p37, p38, p39, p40, p41, p42, p43]
    outline: [
      p00, p01, p02, p03, p04, p05, p06, p07, p08, p09, p24, p25, p26, p27, p28, p29, p30, p31,
      p32, p33, p34, p35, p36, p37, p38, p39, p40, p41, p42, p43]
    regions:
      ear: {part: ear, points: [p05, p06, p07, p08, p09]}
      far_ear: {part: ear, points: [p00, p01, p02, p03, p04]}
      eye: {part: eye, points: [p10, p11, p12, p13, p14, p15]}
      nostril: {part: nostril, points: [p16, p17, p18, p19, p20, p21]}
      mouth: {part: mouth, points: [p29, p30, p31]}
      cheek: {part: cheek, points: [p10, p11, p12, p13, p14, p15, p29, p30, p31]}
  profile:
    points: [
      p00, p01, p02, p03, p04, p05, p06, p07, p08, p09, p10, p11, p12, p13, p14, p15, p16, p17,
      p18, p19, p20, p21, p22, p23, p24, p25, p26, p27, p28, p29, p30, p31, p32, p33, p34, p35,
      p36, p37, p38, p39, p40, p41, p42, p43, p44]
    outline: [
      p00, p01, p02, p03, p04, p05, p28, p29, p30, p31, p32, p33, p34, p35, p36, p37, p38, p39,
      p40, p41, p42, p43, p44]
    regions:
      ear: {part: ear, points: [p00, p01, p02, p03, p04, p05]}
      eye: {part: eye, points: [p22, p23, p24, p25, p26, p27]}
      nostril: {part: nostril, points: [p16, p17, p18, p19, p20, p21]}
      mouth: {part: mouth, points: [p12, p13, p14, p15]}
      cheek: {part: cheek, points: [p12, p13, p14, p15, p22, p23, p24, p25, p26, p27]}
