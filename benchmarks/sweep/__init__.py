"""Every public function, estimator and command beside its peers: ``python -m benchmarks.sweep --help``."""
