"""A minimal agent that uses tools, so that a model can be scored without a runtime around it."""
