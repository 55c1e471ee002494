"""Read the files that users write under maestro/ into frozen data, and report their errors."""
