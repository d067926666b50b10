"""The `sdfkit` command. It uses only the public names of the library."""
