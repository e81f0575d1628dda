"""The time and memory of every public call and command, for comparing two checkouts."""
