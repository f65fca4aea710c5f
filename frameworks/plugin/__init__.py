"""AMLB's adapter for any framework that a plugin registers. The worker finds it by name."""

from tabpfn_ext.adapters import run, setup

__all__ = ["run", "setup"]
