"""The routing rule, and the lookup of the tickets that a dispatch names."""
