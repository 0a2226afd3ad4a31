"""The compiled engine, `engine: backprop`. `derivatives` has the calculus."""
