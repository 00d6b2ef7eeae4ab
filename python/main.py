"""Threadwire's engine for Python graphs. The gateway starts this file with the project's own interpreter."""

from threadwire_engine.start import start

start()
