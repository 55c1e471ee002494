"""Pure functions from a policy to the outputs that all clients share. Client-specific ones are in clients/."""
