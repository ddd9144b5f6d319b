"""The tables of both papers, computed on the user's data and shown with the published metrics."""
