# The six items of the Horse Grimace Scale (Dalla Costa et al. 2014), which grades each as not,
# moderately or obviously present. What follows each colon is equinet's own summary of the sign.
# Train raters on the paper's reference images.
name: hgs
items:
  ears:
    title: Stiffly backwards ears
    region: ear
    aliases: [stiffly backward ears]
    grades:
      - "Not present: ears forward or loosely held"
      - "Moderately present: ears stiff and partly turned back"
      - "Obviously present: ears stiff, turned back and wider apart"
  orbital:
    title: Orbital tightening
    region: eye
    grades:
      - "Not present: eye open"
      - "Moderately present: eye closed by up to half"
      - "Obviously present: eye closed by more than half"
  eye_tension:
    title: Tension above the eye area
    region: eye
    aliases: [tension above the eye]
    grades:
      - "Not present: smooth above the eye"
      - "Moderately present: tight muscles let the bone above the eye show a little"
      - "Obviously present: the bony ridge of the temple stands out clearly"
  chewing_muscles:
    title: Prominent strained chewing muscles
    region: cheek
    views: [tilted, profile]
    grades:
      - "Not present: cheek smooth above the mouth"
      - "Moderately present: some tension shows above the mouth"
      - "Obviously present: the chewing muscles stand out clearly"
  mouth:
    title: Mouth strained and pronounced chin
    region: mouth
    views: [tilted, profile]
    grades:
      - "Not present: lips relaxed and chin round"
      - "Moderately present: upper lip a little drawn back, chin beginning to show"
      - "Obviously present: upper lip drawn back, and the lower lip forms a marked chin"
  nostrils:
    title: Strained nostrils and flattening of the profile
    region: nostril
    grades:
      - "Not present: nostrils relaxed and nose round"
      - "Moderately present: nostrils a little tense and widened"
      - "Obviously present: nostrils tense and widened, nose flattened, lips lengthened"
