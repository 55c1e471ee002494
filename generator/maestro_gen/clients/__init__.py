"""One package per client. Shared code imports them only through `support.client_registry`."""
