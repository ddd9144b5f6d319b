"""The evaluator, metrics, confidence intervals, significance tests and calibration."""
