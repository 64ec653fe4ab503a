"""`hypothesis_test_util` under the names that newer tests use.

Results are not compared with stored ones, as Caffe2 did for its own operators.
"""

from blobgraph.compat.legacy.hypothesis_test_util import HypothesisTestCase as SerializedTestCase
from blobgraph.errors import import_extra

given = import_extra("hypothesis", "hypothesis", "serialized_test_util").given

__all__ = ["SerializedTestCase", "given"]
