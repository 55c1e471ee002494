"""`maestro doctor`: verify that the clients on this machine load the generated files and run the hooks."""
