"""Parameters: their initializers, their descriptions, and sharing them."""
