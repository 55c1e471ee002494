"""Drivers that run the real clients against a scripted model on loopback, and a throwaway project to run them in."""
