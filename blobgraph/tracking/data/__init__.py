"""Videos, ground truth and training samples."""
