"""Several networks as one classifier: folds, the portfolio, calibration, selection and the time budget."""
