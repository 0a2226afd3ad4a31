"""Model inspection: permutation importance, partial dependence, Shapley values and segments."""
