"""Several networks as one classifier: the members of each recipe, calibration and selection."""
