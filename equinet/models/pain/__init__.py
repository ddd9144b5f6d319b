"""Scoring the items of a grimace scale."""
