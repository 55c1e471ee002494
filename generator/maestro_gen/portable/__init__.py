"""The code that `maestro regen` copies into users' repositories, as guard.zip.

Teammates who never installed maestro run it on every tool call. So it needs only Python 3.9 and the public APIs of its
standard library, and imports a slow module (typing, dataclasses, pathlib, subprocess, hashlib) only where it is used.
"""
