"""A whole-face classifier for a column with two values."""
