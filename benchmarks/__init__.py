"""gdcore beside its peers. Run `python -m benchmarks --help` in the repository root."""
