"""Changing the deck: editing it, preparing it for a request, and closing and showing what it holds."""
