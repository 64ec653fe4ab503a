"""Opening a detector from its weights alone, with the config that those record or imply."""
