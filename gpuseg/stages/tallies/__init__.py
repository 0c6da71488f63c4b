"""Sums, statistics and contacts of the regions in any labels, the same on every device and thread count."""
