"""From encoded rows to a classifier. `fit.fit` is the way in."""
