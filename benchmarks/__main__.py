import os
import sys

# These variables force a slow OpenBLAS kernel. OpenBLAS reads them when NumPy is imported, and
# Python workers inherit this environment.
for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(name, None)

from benchmarks.main import main  # noqa: E402

sys.exit(main())
