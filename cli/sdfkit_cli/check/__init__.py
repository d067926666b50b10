"""What `sdfkit check` runs on each device, and how it judges the results."""
