"""Delimited text, Parquet and .npy files as chunks of numbers."""
