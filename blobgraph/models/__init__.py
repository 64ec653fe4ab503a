"""Image classifiers, and their ImageNet weights. Parameters have the names that timm gives them."""

from blobgraph.models.layers import Features, Layers
from blobgraph.models.mobilenet import mobilenet_v2
from blobgraph.models.pretrained import load_classifier, load_weights, locate
from blobgraph.models.resnet import RESNET_BLOCKS, Stage, resnet, resnet_features

__all__ = [
    "RESNET_BLOCKS",
    "Features",
    "Layers",
    "Stage",
    "load_classifier",
    "load_weights",
    "locate",
    "mobilenet_v2",
    "resnet",
    "resnet_features",
]
