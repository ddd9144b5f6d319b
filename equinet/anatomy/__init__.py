"""Poses, landmark schemes, grimace scales and the geometry of a head."""
