"""The public methods, which only connect the data, a prior, a sampler and a posterior."""
