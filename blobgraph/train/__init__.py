"""Models: parameters, layers and optimizers. All of it only adds operators to nets."""
