"""Run, evaluate and compare selections."""
