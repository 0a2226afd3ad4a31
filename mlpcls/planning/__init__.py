"""What will be trained: the encoded rows and folds, the presets, the recipes, and the device."""
