"""Penalised smooths: ordinary columns, whose coefficients are latent only while fitting."""
