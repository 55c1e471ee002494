"""A client that exists only in test_new_client.py, which copies this directory into maestro_gen/clients/."""
