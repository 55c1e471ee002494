"""Reconstruct which policy applied in each checkout at each time."""
