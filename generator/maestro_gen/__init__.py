"""maestro: one model-routing policy, compiled into the files and hooks that coding agents obey."""

__version__ = "0.3.0.dev0"
