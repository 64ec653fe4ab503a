"""From COCO files to minibatches and their targets."""
