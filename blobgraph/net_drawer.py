"""Drawing nets. It needs the extra `plots`, and Graphviz's program `dot` to make pictures."""

from blobgraph.compat.net_drawer import (
    BLOB_STYLE,
    OP_STYLE,
    GetBlobNodeProducer,
    GetGraphInJson,
    GetGraphPngSafe,
    GetOperatorMapForPlan,
    GetOpNodeProducer,
    GetPlanGraph,
    GetPydotGraph,
    GetPydotGraphMinimal,
)

__all__ = [
    "BLOB_STYLE",
    "OP_STYLE",
    "GetBlobNodeProducer",
    "GetGraphInJson",
    "GetGraphPngSafe",
    "GetOpNodeProducer",
    "GetOperatorMapForPlan",
    "GetPlanGraph",
    "GetPydotGraph",
    "GetPydotGraphMinimal",
]
