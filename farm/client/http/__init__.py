"""The HTTP transports, and the two engines that carry them."""
