"""A user's own module, loss and optimizer. Their code runs only where the user names it."""
