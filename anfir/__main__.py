"""`python -m anfir`."""

from anfir.cli import main

main(prog_name="anfir")
