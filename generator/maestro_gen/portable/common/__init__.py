"""Data types, file formats and operating system calls that the rest of the portable code builds on."""
