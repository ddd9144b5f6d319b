# EQUUS-ARFAP, the 0-10 scale of Jonkers 2018, Figure 45. Items share their names with the
# `utrecht` items that describe the same sign, so a sheet graded on that scale can train this one.
name: arfap
items:
  sclera:
    title: Eye sclera visibility
    region: eye
    views: [profile]
    aliases: [eye sclera]
    grades: [No white shows, Some white shows, Eye wide with a full edge of white]
  nostrils:
    title: Nostril openness
    region: nostril
    aliases: [nostril]
    grades: [Half open and slack, Wider with some tension, Flared with strong tension]
  mouth:
    title: Mouth/lips straightness
    region: mouth
    views: [profile]
    aliases: [lip, lips]
    grades: [Lip line curved, Lip line straighter, Lip line straight and taut]
  ears:
    title: Ears facing
    region: ear
    aliases: [ear]
    grades: [Both forward, At least one halfway back, Both held back]
  eyelid:
    title: Eye shape
    region: eye
    views: [profile]
    aliases: [frown]
    grades: [Brow rounded, Brow straighter with a slight frown, Brow with a near right angle]
