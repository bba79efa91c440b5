"""Results of Python functions: `memoize`, `Memory` and the cells of notebooks."""
