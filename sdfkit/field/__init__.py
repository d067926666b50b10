"""`Field` and what it carries (cloud, mass, report): layouts, sampling, queries and the file format."""
