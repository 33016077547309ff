"""The benchmarks, in folders that follow the sources. docs/performance.md says how to run them."""
