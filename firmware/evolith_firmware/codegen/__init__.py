"""The C generator: a model as C sources, CMake files or an Arduino library."""
