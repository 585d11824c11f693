"""Times single convolutions and whole networks beside PyTorch."""
