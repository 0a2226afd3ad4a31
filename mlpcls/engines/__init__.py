"""Faster equivalents of the module and the Runner, which stand in for them where they agree."""
