# The six items of Hummel et al. 2020, who drew them from the HGS and EQUUS-FAP. Only the items
# are theirs: the wording of each grade is equinet's own, and has not been validated.
name: utrecht
items:
  ears:
    title: Ears
    region: ear
    aliases: [ear, ear position, stand of the ears]
    grades: [Both forward, One turned sideways or back, Both turned back]
  orbital:
    title: Orbital tightening
    region: eye
    aliases: [orbital tightning]
    grades: [Eye open, Eye partly closed, Eye more than half closed]
  eyelid:
    title: Angulated upper eyelid
    region: eye
    aliases: [upper eyelid, angulation of the upper eyelid]
    grades: [Upper lid round, Upper lid somewhat angled, Upper lid with a sharp corner]
  sclera:
    title: Visibility of the sclera
    region: eye
    aliases: [eye white]
    grades: [No white shows, Some white shows, A full edge of white shows]
  mouth:
    title: Corners of the mouth
    region: mouth
    views: [tilted, profile]
    aliases: [mouth corners, corners mouth]
    grades: [Relaxed, Tense, Drawn back or open]
  nostrils:
    title: Nostrils
    region: nostril
    aliases: [nostril, widening of the nostrils]
    grades: [Narrow, Widened, Flared]
