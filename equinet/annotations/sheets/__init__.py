"""The native sheet format: its reader, columns, raters and dates."""
