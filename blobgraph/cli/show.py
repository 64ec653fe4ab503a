"""List a net's operators with their shapes, parameters and FLOPs, or draw it."""

import argparse

from blobgraph.cli.nets import read_nets
from blobgraph.cli.shapes import add_shape_option, as_shapes
from blobgraph.graph.displays import MAX_BOXES
from blobgraph.runtime.workspace import Workspace
from blobgraph.view.displays import drawing_of
from blobgraph.view.outline import outline
from blobgraph.view.summary import summary_of
from blobgraph.view.tables import text_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("net", metavar="NET", help="a binary or text NetDef, or an .onnx file")
    parser.add_argument("-o", "--output", metavar="FILE", help="draw it, as .svg, .html or .dot")
    parser.add_argument("--init", metavar="INIT", help="the net that fills its parameters")
    add_shape_option(parser, "an input's shape")
    parser.add_argument(
        "--max-boxes",
        metavar="N",
        type=int,
        default=MAX_BOXES,
        help=f"fold each pass into at most so many boxes (default: {MAX_BOXES}); 0 folds nothing",
    )
    for name, verb in ("--unfold", "open the boxes"), ("--only", "draw only the operators"):
        purpose = f"{verb} whose blobs start so; may be repeated"
        parser.add_argument(name, metavar="PREFIX", action="append", default=[], help=purpose)


def main(options: argparse.Namespace) -> int:
    init_net, net, shapes = read_nets(options)
    facts = outline(net, init_net, as_shapes(shapes), Workspace())
    if options.output:
        drawing = drawing_of(facts, options.max_boxes or None, options.unfold, options.only)
        drawing.save(options.output)
        print(text_of(facts.totals(), *facts.notes()))
    else:
        print(summary_of(facts))
    return 0
