"""`python -m mmfoundation`."""

import sys

from mmfoundation.cli import main

sys.exit(main())
