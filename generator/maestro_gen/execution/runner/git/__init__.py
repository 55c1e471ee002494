"""Git operations on the checkout and on a ticket's worktrees."""
