"""Estimators for scikit-learn that are trained on coarse targets."""
