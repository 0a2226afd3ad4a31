"""The `backprop` engine. `derivatives` has the calculus; `fastmath`, `products` and `machine` only make it fast."""
