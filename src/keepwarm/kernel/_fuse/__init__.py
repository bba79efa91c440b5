"""Array expressions in one pass over memory: `fuse` and `blitz`."""
