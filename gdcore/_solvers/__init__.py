"""Solvers, written once against the passes of `gdcore._sources.base.Source`."""
