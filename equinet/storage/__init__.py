"""The model directory: its files, provenance, checksums and migrations."""
