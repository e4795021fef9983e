"""What the commands without a profile print and export, each laid out as a `Document`."""
