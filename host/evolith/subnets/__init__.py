"""State machines as evolved subnets of threshold units."""
