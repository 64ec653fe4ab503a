import sys

from blobgraph.cli import main

sys.exit(main())
