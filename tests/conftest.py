from hypothesis import settings

# No deadline, since the first call of a kernel compiles it.
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """Run JAX last, since its threads make it unsafe for another test to fork."""
    items.sort(key=lambda item: item.path.name == "test_jax.py")
