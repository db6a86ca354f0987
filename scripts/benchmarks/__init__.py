"""The benchmark behind docs/performance.md; `scripts/benchmark --help` lists its parts."""
