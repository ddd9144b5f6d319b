"""File input and output: images, video frames, tables, atomic writes and the disk cache."""
