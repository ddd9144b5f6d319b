"""Run a stored model: its stages in order, grading, batching and checkpoints."""
