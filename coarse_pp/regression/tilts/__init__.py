"""How much a regression depends on coarsening at random."""
