from setuptools import Extension, setup

# Optional: without a compiler the install goes on, and calls take the Python path.
dispatch = Extension(
    "keepwarm._native._dispatch", ["src/keepwarm/_native/_dispatch.c"], optional=True
)
setup(ext_modules=[dispatch])
