"""The network as an `nn.Module`: our MLP, its embeddings and initial weights, or a user's own."""
