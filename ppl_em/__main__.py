import sys

from ppl_em.cli.main import main

sys.exit(main())
