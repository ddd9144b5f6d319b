"""Temporal analysis of predictions: tracking, blinks, blur, smoothing and timelines."""
