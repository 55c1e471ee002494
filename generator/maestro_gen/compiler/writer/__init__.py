"""The only writer of generated files. `plan` computes the changes without writing, and `transaction` applies them."""
