"""What thousands of nodes cost when they come back together, and while they stay."""
