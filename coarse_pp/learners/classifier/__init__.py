"""Classifiers that learn fine labels from sets of labels."""
