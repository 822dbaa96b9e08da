"""Sparse low-rank tensor regression."""
