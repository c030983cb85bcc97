"""Speed and memory beside other libraries. Run each module with `python -m benchmarks.NAME` in a checkout."""
