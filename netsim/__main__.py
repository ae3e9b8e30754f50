"""Let `python -m netsim` stand for `netsim`."""

from netsim.ui.cli import main

main()
