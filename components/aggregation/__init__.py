"""Encoded weighted means."""
