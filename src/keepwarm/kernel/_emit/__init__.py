"""From the IR to text. There is one emitter, and OpenCL C is a dialect of it."""
