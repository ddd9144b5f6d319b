"""The training run: its settings, the fitting of each stage, calibration and logging."""
