"""Monte Carlo integrals over matrices, in constant memory: for importance sampling and `expect`."""
