"""`python -m tf2jax` is the `tf2jax` command."""

import sys

from tf2jax.cli.main import main

sys.exit(main())
