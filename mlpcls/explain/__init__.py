"""What a model goes by: permutation importance, partial dependence, Shapley values and scores by segment."""
