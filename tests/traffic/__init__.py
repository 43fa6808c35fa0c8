"""A regular package, so that benchmarks/traffic.py cannot take its name."""
