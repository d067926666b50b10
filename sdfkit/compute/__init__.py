"""Choice of device, and CPU threads over Warp launches."""
