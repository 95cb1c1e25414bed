"""Video that comes a packet at a time: from the network, a camera device or a topic."""
