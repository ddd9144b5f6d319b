"""Overlays on images, and the HTML that notebooks show."""
