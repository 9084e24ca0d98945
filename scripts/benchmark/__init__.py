"""Measures Shrike beside its peers. scripts/bench is the entry."""
