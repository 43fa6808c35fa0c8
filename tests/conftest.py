import os
import tempfile
from pathlib import Path

# Generated kernels stay out of the user's cache, but are kept between runs of the tests.
os.environ.setdefault("EQUILIB_CACHE", str(Path(tempfile.gettempdir()) / f"equilib-tests-{os.getuid()}"))
