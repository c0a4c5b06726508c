"""The float network that the modular search trains and that quantization lowers."""
