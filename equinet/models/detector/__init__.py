"""Finding heads."""
