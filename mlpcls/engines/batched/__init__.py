"""The engine for a GPU: the plain module under `vmap`, so that one step trains all members."""
