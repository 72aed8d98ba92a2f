"""The benchmarks behind `ogive bench` and `ogive demo`."""
