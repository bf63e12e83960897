"""How kernels are run: seeds, threads, bounded batches, progress, executors and the memory limit."""
