"""Boxes, affine matrices, crops and Procrustes analysis. Imports no torch."""
