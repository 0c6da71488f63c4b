"""Measuring throughput beside other libraries, for ``gpuseg bench`` and the project's benchmarks."""
