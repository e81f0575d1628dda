"""Coarse labels: the NPMLE, information preservation and statistical queries."""
