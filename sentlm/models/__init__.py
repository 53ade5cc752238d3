"""The models that sentlm trains."""
