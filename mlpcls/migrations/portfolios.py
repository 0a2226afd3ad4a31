"""Format 2 had other recipes after the first, and didn't store their names."""

from typing import Any


def is_todays_recipe(index: int, details: dict[str, Any], name: str) -> bool:
    """Whether a saved recipe is the one that today's portfolio has there. Others train again."""
    return index == 0 or details.get("recipe") == name
