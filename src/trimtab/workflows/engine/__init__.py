"""What the engine in a dev pod has made of its files. Its probes take 12 minutes to notice that it refuses them."""
