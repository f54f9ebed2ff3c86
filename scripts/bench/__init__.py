"""The parts of the benchmark: data sets, measurement, peers and suites."""
