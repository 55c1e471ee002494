"""Parse the rulings in maestro/rulings/."""
