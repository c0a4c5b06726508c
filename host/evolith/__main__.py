"""`python -m evolith`."""

from evolith.cli import main

main()
