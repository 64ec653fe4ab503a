"""The parts of a Predictor."""
