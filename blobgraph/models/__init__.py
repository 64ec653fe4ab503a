"""Image classifiers, and their ImageNet weights. Parameters have the names that timm gives them."""

from blobgraph.models.layers import Features, Layers, Stage
from blobgraph.models.mobilenet import BlockNames, mobilenet_v2, mobilenet_v2_features
from blobgraph.models.pretrained import load_classifier, load_weights, locate
from blobgraph.models.resnet import RESNET_BLOCKS, Bottleneck, resnet, resnet_features, resnet_stage

__all__ = [
    "RESNET_BLOCKS",
    "BlockNames",
    "Bottleneck",
    "Features",
    "Layers",
    "Stage",
    "load_classifier",
    "load_weights",
    "locate",
    "mobilenet_v2",
    "mobilenet_v2_features",
    "resnet",
    "resnet_features",
    "resnet_stage",
]
