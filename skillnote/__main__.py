import sys

from skillnote.cli import main

sys.exit(main())
