"""`python -m gdcore`."""

import sys

from gdcore._cli import main

sys.exit(main())
