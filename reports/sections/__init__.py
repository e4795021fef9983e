"""The parts of a profile's report around the tree, laid out once for every format."""
