"""The functions that a kernel can call. Each module enters those of one topic in the registry."""
