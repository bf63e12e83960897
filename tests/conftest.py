from hypothesis import settings

# The first example may compile a kernel, so there is no deadline.
settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")
