"""One module per command: parse the arguments, call one function, print the result."""
