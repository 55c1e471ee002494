"""Validate, order and edit the tickets of the board."""
