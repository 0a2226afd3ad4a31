"""Layers whose backward passes are written by hand, and the modules that train them."""
