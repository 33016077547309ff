"""The benchmarks, in folders that follow the sources. docs/performance says how to run them."""
