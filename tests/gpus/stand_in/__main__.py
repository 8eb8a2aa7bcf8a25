"""The command `headrace`, on the stand-in."""

from gpus.stand_in import install

from headrace.cli import main

install()
main()
