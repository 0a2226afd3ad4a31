"""All that reads older formats. Loaders call it, so the rest of the code sees only today's."""
