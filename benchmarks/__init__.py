"""Speed and memory, each against its fastest peer. docs/performance.md holds the results."""
