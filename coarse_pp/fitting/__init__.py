"""The calls that take a formula, and choose the model that its response needs."""
