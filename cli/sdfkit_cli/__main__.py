"""`python -m sdfkit_cli`, for where the `sdfkit` script is not on the path."""

from sdfkit_cli.main import main

main()
