"""Annotation formats: the native sheet, a module for each other tool, and import and export."""
