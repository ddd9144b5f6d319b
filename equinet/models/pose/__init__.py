"""Telling the five poses apart."""
