"""A trained model: the network, the classifier around it, its file, and predicting. No training code is here."""
