"""Locate, parse and cache the transcripts of all clients."""
